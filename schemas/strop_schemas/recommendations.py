"""The best strategy for a context: the contract between the fold and whoever asks.

A `recommendation_changed` decision carries the slot's whole advice in `evidence["advice"]`, so a reader needs only the
one with the highest `seq` for each agent and slot. The client imports this module, so it stays light.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from strop_schemas.contexts import has_value

if TYPE_CHECKING:
    from strop_schemas.decision import Decision

RECOMMENDATION_CHANGED = "recommendation_changed"
ADVICE = "advice"


class Choice(Struct, frozen=True):
    """The best strategy where a key has a value, or with both empty, overall. `confidence` is as it was chosen."""

    context_key: str
    context_value: str
    strategy: str
    baseline: str
    gain: float
    confidence: float

    def describe(self) -> str:
        return self.strategy + (f" where {self.context_key} is {self.context_value}" if self.context_key else "")


class Advice(Struct, frozen=True):
    """`choices` holds those for one context value by falling gain, and then the overall one."""

    slot: str
    choices: tuple[Choice, ...] = ()

    def best(self, context: Mapping[str, str] | None = None) -> Choice | None:
        for choice in self.choices:
            if not choice.context_key or has_value(context, choice.context_key, choice.context_value):
                return choice
        return None

    def describe(self) -> str:
        if not self.choices:
            return "Ordinary traffic no longer favours any strategy"
        more = f"; and {len(self.choices) - 3} more" if len(self.choices) > 3 else ""
        return f"Ordinary traffic favours {'; '.join(choice.describe() for choice in self.choices[::-1][:3])}{more}"


def advice_of(decision: "Decision") -> Advice | None:
    """The advice that a decision puts in force, if it changes any."""
    return msgspec.convert(decision.evidence[ADVICE], Advice) if decision.kind == RECOMMENDATION_CHANGED else None
