"""What an agent's slots serve, and how much of the cycle's allowance of applications is used."""

from typing import Any

from msgspec import Struct

from strop_processors.experiments.experiment import Experiment
from strop_schemas.strategies import SLOT_STATE, Config, SlotState

MAX_SLOTS = 32


class Slot(Struct):
    name: str
    strategy: str
    config: Config
    experiment: Experiment | None = None

    def as_evidence(self) -> dict[str, Any]:
        experiment = self.experiment.served() if self.experiment else None
        return {SLOT_STATE: SlotState(self.name, self.strategy, self.config, experiment)}


class Cycle(Struct):
    number: int = 1
    automatic_applications: int = 0
