"""The best strategy for a context, from one agent's decisions. The client and the server share it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict

from strop_schemas.recommendations import Advice, advice_of

if TYPE_CHECKING:
    from strop_schemas.decision import Decision


class Recommendation(Struct, frozen=True):
    """Without a `baseline`, no strategy is clearly ahead and `strategy` is the caller's default."""

    slot: str
    strategy: str | None = None
    context_key: str | None = None
    context_value: str | None = None
    baseline: str | None = None
    gain: float | None = None
    confidence: float | None = None


class Recommendations:
    """What stands for each slot of one agent. One thread may call `hear` while any number call `recommend`."""

    def __init__(self) -> None:
        self._slots: dict[str, tuple[int, Advice]] = {}

    def hear(self, decision: "Decision") -> str | None:
        """Returns the slot that the decision changed, if any. The highest `seq` stands, in whatever order they come."""
        advice = advice_of(decision)
        if advice is None or ((known := self._slots.get(advice.slot)) and known[0] >= decision.seq):
            return None
        self._slots[advice.slot] = decision.seq, advice
        return advice.slot

    def recommend(self, context: Mapping[str, str], slot: str, default: str | None = None) -> Recommendation:
        known = self._slots.get(slot)
        if (choice := known[1].best(context) if known else None) is None:
            return Recommendation(slot, default)
        overall = {} if choice.context_key else {"context_key": None, "context_value": None}
        return Recommendation(slot, **asdict(choice) | overall)
