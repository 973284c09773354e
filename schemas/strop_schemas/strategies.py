"""What a slot should serve: the contract between the fold and whoever assigns strategies.

Every decision that changes it carries the slot's whole new state in `evidence["slot_state"]`, so a reader needs only
the one with the highest `seq` for each agent and slot. The client imports this module, so it stays light.
"""

from collections.abc import Mapping
from hashlib import sha256
from math import log
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from strop_schemas.routing import Condition, Split, Table

SLOT_STATE = "slot_state"

Config = dict[str, Any]
Context = Mapping[str, str] | None


class Routing(Struct, frozen=True):
    """A table, with the configs of the strategies that it names."""

    table: Table
    configs: dict[str, Config] = {}


class Strategy(Struct, frozen=True):
    """One with `routing` is never handed to a run: it picks another for each context."""

    name: str
    config: Config = {}
    routing: Routing | None = None

    def name_for(self, context: Context) -> str:
        """What a run with this context uses, and logs as its strategy."""
        return self.routing.table.strategy_for(context) if self.routing else self.name

    @property
    def configs(self) -> dict[str, Config]:
        """By name, of each strategy that a run may get."""
        if self.routing is None:
            return {self.name: self.config}
        table, configs = self.routing.table, self.routing.configs
        return {name: configs.get(name, {}) for name in (table.otherwise, *(it.strategy for it in table.routes))}


class LiveExperiment(Struct, frozen=True):
    """`weights` holds the strategies still in play and sums to 1. A run logs the chances of its own draw."""

    name: str
    baseline: str
    weights: dict[str, float]
    configs: dict[str, Config] = {}
    sticky: bool = False
    # Of the strategies in `weights` that are tables.
    routings: dict[str, Routing] | UnsetType = UNSET
    # Other contexts take no part.
    where: Condition | UnsetType = UNSET
    # While a table is being learned, these stand in for `weights`. Where none matches, the slot's strategy serves.
    splits: list[Split] | UnsetType = UNSET
    # The context keys that it is learned from, which runs must log.
    per: list[str] | UnsetType = UNSET

    def strategy(self, name: str) -> Strategy:
        return Strategy(name, self.configs.get(name, {}), self.routings.get(name) if self.routings else None)

    def draw(self, key: str) -> str:
        """The strategy for a sticky key.

        Weighted rendezvous hashing: dropping a strategy moves only the keys that had it, and raising a strategy's
        weight moves keys only to it.

        >>> experiment = LiveExperiment("e1", "a", {"a": 0.8, "b": 0.2})
        >>> round(sum(experiment.draw(str(key)) == "b" for key in range(5000)) / 5000, 1)
        0.2
        """

        def wait(strategy: str) -> float:
            digest = sha256(f"{self.name}\0{strategy}\0{key}".encode(errors="surrogatepass")).digest()
            return -log((int.from_bytes(digest[:6]) + 1) / 2**48) / self.weights[strategy]

        return min(self.weights, key=wait)


class SlotState(Struct, frozen=True):
    """While `experiment` is set, each run draws from it. Otherwise it uses `strategy`, or what `routing` picks."""

    slot: str
    strategy: str
    config: Config = {}
    experiment: LiveExperiment | None = None
    routing: Routing | UnsetType = UNSET

    @property
    def serving(self) -> Strategy:
        return Strategy(self.strategy, self.config, self.routing or None)


def slot_state_of(evidence: Mapping[str, Any]) -> SlotState | None:
    """The state that a decision with this evidence puts in force, if it changes any."""
    state = evidence.get(SLOT_STATE)
    return None if state is None else msgspec.convert(state, SlotState)
