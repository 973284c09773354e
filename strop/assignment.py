"""Which strategy a run should use: the state that follows one agent's decisions, and the draw.

The client and the HTTP server share it, so a sticky key gets the same strategy from both.
"""

import os
from bisect import bisect
from hashlib import sha256
from itertools import accumulate
from random import Random
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from strop_schemas import limits
from strop_schemas.run import DEFAULT_SLOT
from strop_schemas.strategies import Config, SlotState, slot_state_of

if TYPE_CHECKING:
    from strop_schemas.decision import Decision

# Its own generator, so that neither an agent's `random.seed` nor a fork makes draws repeat.
_random = Random()
os.register_at_fork(after_in_child=_random.seed)


class Assignment(Struct, frozen=True, omit_defaults=True):
    """A strategy to use. Every field but `config` is logged with the run, under the same name."""

    slot: str
    strategy: str | None = None
    config: Config = {}
    experiment: str | None = None
    weights: dict[str, float] | None = None
    sticky_key: str | None = None


class _Slot:
    """One state of a slot, with its possible answers made in advance."""

    __slots__ = ("agent", "answers", "bounds", "by_strategy", "seq", "sticky")

    def __init__(self, agent: str, seq: int, state: SlotState) -> None:
        self.agent, self.seq = agent, seq
        live = state.experiment
        self.sticky = live if live and live.sticky else None
        if live and live.weights:
            self.answers = [
                Assignment(state.slot, name, live.configs.get(name, {}), live.name, live.weights)
                for name in live.weights
            ]
            self.bounds = list(accumulate(live.weights.values()))[:-1]
        else:
            self.answers, self.bounds = [Assignment(state.slot, state.strategy, state.config)], []
        self.by_strategy = {answer.strategy: answer for answer in self.answers}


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

    def assign(self, slot: str = DEFAULT_SLOT, key: object = None, default: str | None = None) -> Assignment:
        """Draws while an experiment is live. `default` is the answer for a slot that no decision has named.

        Only a sticky experiment uses `key`: any other counts each run as evidence, so each needs a draw of its own.
        The answer's `config` and `weights` are shared between calls, and must not be changed.
        """
        known = self._slots.get(slot)
        if known is None:
            return Assignment(slot, default)
        if known.sticky and key is not None and key != "":
            name = _key_name(key)
            # With the agent, because two agents may give their experiments the same name.
            return replace(known.by_strategy[known.sticky.draw(f"{known.agent}\0{name}")], sticky_key=name)
        return known.answers[bisect(known.bounds, _random.random())]


def _key_name(key: object) -> str:
    """The key as it is logged: a hash stands in for one that a run could not hold."""
    name = str(key)
    if len(name) <= limits.NAME_CHARS and name.isprintable():
        return name
    return sha256(name.encode(errors="surrogatepass")).hexdigest()
