"""What a slot should serve: the contract between the fold and whoever assigns strategies.

Every decision that changes it carries the slot's whole new state in `evidence["slot_state"]`, so a reader needs only
the one with the highest `seq` for each agent and slot. The client imports this module, so it stays light.
"""

from collections.abc import Mapping
from hashlib import sha256
from math import log
from typing import Any

import msgspec
from msgspec import Struct

SLOT_STATE = "slot_state"

Config = dict[str, Any]


class LiveExperiment(Struct, frozen=True):
    """`weights` holds the strategies still in play and sums to 1. A run logs it as it stood at the draw."""

    name: str
    baseline: str
    weights: dict[str, float]
    configs: dict[str, Config] = {}
    sticky: bool = False

    def draw(self, key: str) -> str:
        """The strategy for a key: a sticky key, or else anything that is random and new for each run.

        Weighted rendezvous hashing, so dropping a strategy moves only the keys that had it.

        >>> experiment = LiveExperiment("e1", "a", {"a": 0.8, "b": 0.2})
        >>> round(sum(experiment.draw(str(key)) == "b" for key in range(5000)) / 5000, 1)
        0.2
        """

        def wait(strategy: str) -> float:
            digest = sha256(f"{self.name}\0{strategy}\0{key}".encode(errors="surrogatepass")).digest()
            return -log((int.from_bytes(digest[:6]) + 1) / 2**48) / self.weights[strategy]

        return min(self.weights, key=wait)


class SlotState(Struct, frozen=True):
    """While `experiment` is set, each run draws from it. Otherwise it uses `strategy` with `config`."""

    slot: str
    strategy: str
    config: Config = {}
    experiment: LiveExperiment | None = None


def slot_state_of(evidence: Mapping[str, Any]) -> SlotState | None:
    """The state that a decision with this evidence puts in force, if it changes any."""
    state = evidence.get(SLOT_STATE)
    return None if state is None else msgspec.convert(state, SlotState)
