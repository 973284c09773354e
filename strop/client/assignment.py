"""Which strategy a run should use: the state that follows one agent's decisions, and the draw.

The client and the HTTP server share it, so a sticky key gets the same strategy from both.
"""

import os
from bisect import bisect
from hashlib import sha256
from itertools import accumulate, chain
from random import Random
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, Struct
from msgspec.structs import asdict, replace

from strop_schemas import limits
from strop_schemas.redaction import hashed_key
from strop_schemas.routing import matches, weights_for
from strop_schemas.run import DEFAULT_SLOT
from strop_schemas.strategies import Config, Context, SlotState, Strategy, slot_state_of

if TYPE_CHECKING:
    from strop_schemas.decision import Decision

_REMEMBERED_CONTEXTS = 4_096

# Its own generator, so that neither an agent's `random.seed` nor a fork makes draws repeat.
draw_random = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=draw_random.seed)


class Assignment(Struct, frozen=True, omit_defaults=True):
    """A strategy to use. Every field but `config` is logged with the run, under the same name."""

    slot: str
    strategy: str | None = None
    config: Config = {}
    experiment: str | None = None
    weights: dict[str, float] | None = None
    sticky_key: str | None = None

    def to_log(self) -> dict[str, Any]:
        """The fields that its run must log."""
        return {name: it for name, it in asdict(self).items() if it is not None and name != "config"}


class _Draw(Struct):
    """What one context may get. `answers` is by the name that is drawn, and `bounds` has each one's upper end."""

    answers: dict[str, Assignment]
    in_order: list[Assignment]
    bounds: list[float]


class _Slot:
    """One state of a slot, which makes its answers in advance for each context that it meets."""

    __slots__ = ("agent", "draws", "keys", "seq", "shared", "state", "sticky", "strategies")

    def __init__(self, agent: str, seq: int, state: SlotState) -> None:
        self.agent, self.seq, self.state = agent, seq, state
        live = state.experiment
        self.sticky = live if live and live.sticky else None
        self.strategies = {name: live.strategy(name) for name in live.weights} if live else {}
        tables = [it.routing.table for it in (state.serving, *self.strategies.values()) if it.routing]
        conditions = [route.when for table in tables for route in table.routes]
        if live:
            conditions += [live.where or {}, *(split.when for split in live.splits or ())]
        self.keys = list(dict.fromkeys(chain(*conditions, (live and live.per) or ())))
        # Caches: by the context's values, and by the routes that they match, since a numeric value may never repeat.
        self.draws: dict[tuple[str | None, ...], _Draw] = {}
        self.shared: dict[tuple[object, ...], _Draw] = {}

    def draw_for(self, context: Context) -> _Draw:
        values = tuple(map(context.get, self.keys)) if context and self.keys else ()
        if (draw := self.draws.get(values)) is None:
            if len(self.draws) >= _REMEMBERED_CONTEXTS:
                self.draws = {}
            draw = self.draws[values] = self._resolve(context)
        return draw

    def _resolve(self, context: Context) -> _Draw:
        live, weights = self.state.experiment, None
        if live and live.weights and matches(live.where or {}, context):
            weights = live.weights if live.splits is UNSET else weights_for(live.splits, context) or {}
        strategies = [self.strategies[name] for name in weights] if weights else [self.state.serving]
        names = [strategy.name_for(context) for strategy in strategies]
        outcome = (id(weights) if weights else weights is None, *names)
        if (draw := self.shared.get(outcome)) is None:
            draw = self.shared[outcome] = self._answers(weights, strategies, names)
        return draw

    def _answers(self, weights: dict[str, float] | None, strategies: list[Strategy], names: list[str]) -> _Draw:
        """`weights` is None outside any experiment, and empty where an experiment watches but draws nothing."""
        shares = list(weights.values()) if weights else [1.0]
        experiment = chances = None
        if weights is not None and self.state.experiment:
            experiment, chances = self.state.experiment.name, dict.fromkeys(names, 0.0)
            for name, share in zip(names, shares, strict=True):
                chances[name] = min(1.0, chances[name] + share)
        answers = [
            Assignment(self.state.slot, name, strategy.configs[name], experiment, chances)
            for strategy, name in zip(strategies, names, strict=True)
        ]
        return _Draw(dict(zip(weights or (), answers, strict=False)), answers, list(accumulate(shares))[:-1])


class Strategies:
    """What each slot of one agent serves. One thread may call `hear` while any number call `assign`."""

    def __init__(self) -> None:
        self._slots: dict[str, _Slot] = {}

    def hear(self, decision: "Decision") -> str | None:
        """Returns the slot that the decision changed, if any. The highest `seq` stands, in whatever order they come."""
        state = slot_state_of(decision.evidence)
        if state is None or ((known := self._slots.get(state.slot)) and known.seq >= decision.seq):
            return None
        self._slots[state.slot] = _Slot(decision.agent, decision.seq, state)
        return state.slot

    def slots(self) -> list[str]:
        return list(self._slots)

    def context_keys(self, slot: str) -> list[str]:
        """The keys that the slot's answer depends on. A run must log their values, as they were given to `assign`."""
        return known.keys if (known := self._slots.get(slot)) else []

    def assign(
        self, slot: str = DEFAULT_SLOT, key: object = None, default: str | None = None, context: Context = None
    ) -> Assignment:
        """Draws while an experiment is live. `default` is the answer for a slot that no decision has named.

        Only a sticky experiment uses `key`: any other counts each run as evidence, so each needs a draw of its own.
        `context` must be what the run will log. The answer's `config` and `weights` are shared: do not change them.
        """
        known = self._slots.get(slot)
        if known is None:
            return Assignment(slot, default)
        draw = known.draw_for(context)
        if known.sticky and draw.answers and key is not None and key != "":
            name = _key_name(key)
            # With the agent, because two agents may give their experiments the same name.
            return replace(draw.answers[known.sticky.draw(f"{known.agent}\0{name}")], sticky_key=hashed_key(name))
        return draw.in_order[bisect(draw.bounds, draw_random.random())]


def _key_name(key: object) -> str:
    """The text that is hashed for a sticky key. Changing this would move the keys of live experiments."""
    name = str(key)
    if len(name) <= limits.NAME_CHARS and name.isprintable():
        return name
    return sha256(name.encode(errors="surrogatepass")).hexdigest()
