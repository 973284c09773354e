"""What a brief may hold: the contract between the fold and whoever serves briefs.

Every decision about a lesson carries its whole new state in `evidence["lesson"]`, so a reader needs only the one with
the highest `seq` for each lesson. The client imports this module, so it stays light.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec import Struct

from strop_schemas.contexts import has_value

if TYPE_CHECKING:
    from strop_schemas.decision import Decision

LESSON = "lesson"
LESSON_CHARS = 500
# A brief's characters: by default, and at most.
BUDGET, MOST_BUDGET = 2_000, 1_000_000

Kind = Literal["fact", "caution", "procedure"]
# Patterns and wins teach no more lessons, but a store may hold those that they taught.
Source = Literal["pattern", "win", "mark", "agent", "operator"]
Status = Literal["candidate", "proposed", "canary", "active", "retired", "rejected", "rolled_back", "forgotten"]

IN_BRIEFS = ("canary", "active")
OPEN = ("candidate", "proposed", *IN_BRIEFS)


class LessonState(Struct, frozen=True):
    """`quote` is error text, which only lessons of the first rules have."""

    lesson_id: str
    kind: Kind
    text: str
    source: Source
    quote: str | None = None
    task: str | None = None
    context: dict[str, str] = {}
    # What it was learned from, such as {"mark": "false-pass"}.
    origin: dict[str, str] = {}
    status: Status = "candidate"
    trust: float = 0.5
    # The chance that a brief with room for it carries it, while it is a canary.
    share: float | None = None
    # The cycle in which it last entered briefs.
    batch: int | None = None
    approved: bool = False
    # It is a canary because it lost its trust while active.
    retest: bool = False

    @property
    def needs_approval(self) -> bool:
        """It has words that no operator wrote or read. No brief carries it, whatever its status."""
        return not self.approved and (self.quote is not None or self.source not in ("operator", "mark"))

    def is_contradicted_by(self, success: bool) -> bool:
        return self.kind == ("caution" if success else "procedure")

    def applies_to(self, task: str | None, context: Mapping[str, str] | None) -> bool:
        return self.task in (None, task) and all(has_value(context, *pair) for pair in self.context.items())


def lesson_state_of(decision: "Decision") -> LessonState | None:
    """The state that a decision puts in force, if it is about a lesson."""
    return msgspec.convert(decision.evidence[LESSON], LessonState) if decision.kind.startswith("lesson_") else None


def visible_line(text: str) -> str:
    r"""One line with nothing hidden in it, so that an operator reads exactly what a model will.

    >>> visible_line("Retry\n\nonce.\u200b\x1b")
    'Retry once.'
    """
    return " ".join((text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)).split())
