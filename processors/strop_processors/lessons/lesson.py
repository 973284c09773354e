"""One lesson: what briefs are told of it, the runs that it rests on, and how runs that met it fared."""

from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from strop_processors.lessons.canary import Canary
from strop_processors.lessons.checks import LessonCheck
from strop_processors.lessons.trust import Trust
from strop_schemas.lessons import LessonState


def lesson_id_of(agent: str, *identity: object) -> str:
    return "l" + sha256(msgspec.json.encode([agent, *identity], order="sorted")).hexdigest()[:11]


class Lesson:
    __slots__ = (
        *("active_since", "canary", "checks", "ci_runs", "cited", "is_reversible", "next_notice", "reason", "runs"),
        *("state", "successes", "support", "trust"),
    )

    def __init__(self, state: LessonState) -> None:
        self.state = state
        self.reason = ""
        self.checks: list[LessonCheck] = []
        # The runs that it rests on, each with its task, and how many runs behind it came from CI.
        self.support: dict[str, str | None] = {}
        self.ci_runs = 0
        # The runs that an agent named for it, which may not have arrived yet.
        self.cited: list[str] = []
        # Runs that it was withheld from, and runs that were given it.
        self.runs, self.successes = [0, 0], [0, 0]
        self.canary: Canary | None = None
        self.trust: Trust | None = None
        self.active_since = self.next_notice = 0
        # Runs put it where it is, so a mark on one of them may undo that.
        self.is_reversible = False

    def change(self, **fields: Any) -> None:
        self.state = replace(self.state, **fields)

    def figures(self) -> dict[str, Any]:
        (withheld, given), (withheld_successes, given_successes) = self.runs, self.successes
        return {
            "reason": self.reason,
            "checks": self.checks,
            "support": self.support,
            "ci_runs": self.ci_runs,
            "given_runs": given,
            "given_success_rate": given_successes / given if given else None,
            "withheld_runs": withheld,
            "withheld_success_rate": withheld_successes / withheld if withheld else None,
            "effect": self.canary.bet.effect if self.canary else None,
            "usual_success_rate": self.trust.usual if self.trust else None,
        }

    def row(self) -> dict[str, Any] | None:
        """A pattern whose failures have all turned out to teach nothing has no row."""
        if self.state.source == "pattern" and self.state.status == "candidate" and not self.support:
            return None
        return asdict(self.state) | self.figures() | ({"trust": self.trust.value} if self.trust else {})
