"""The best strategy for a context, from one agent's decisions. The client, the server and the command share it."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict

from strop_schemas.errors import StropError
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


def recommendation_of(advice: Advice, context: Mapping[str, str], default: str | None = None) -> Recommendation:
    choice = advice.best(context)
    if choice is None:
        return Recommendation(advice.slot, default)
    overall = {} if choice.context_key else {"context_key": None, "context_value": None}
    return Recommendation(advice.slot, **asdict(choice) | overall)


def context_of(pairs: Iterable[str]) -> dict[str, str]:
    context = {}
    for pair in pairs:
        key, equals, context[key] = pair.partition("=")
        if not (key and equals):
            raise StropError(f"a context is given as KEY=VALUE, not {pair[:100]!r}")
    return context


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
        return recommendation_of(known[1] if known else Advice(slot), context, default)
