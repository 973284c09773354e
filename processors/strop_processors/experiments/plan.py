"""What is fixed when an experiment starts, so that nobody can pick the measure after seeing the data."""

from typing import Literal, Self

from msgspec import Struct

from strop_processors.outcomes.usual_amount import USUAL
from strop_schemas.events.experiments import ExperimentStarted
from strop_schemas.policy import Policy


class Plan(Struct, frozen=True):
    name: str
    slot: str
    baseline: str
    strategies: list[str]
    allocation: Literal["fixed", "adaptive"]
    split: dict[str, float]
    sticky: bool
    outcome: Literal["success", "score"]
    min_sample: int | None
    max_sample: int | None
    settle_runs: int
    success_weight: float
    speed_weight: float
    cost_weight: float

    @classmethod
    def of(cls, event: ExperimentStarted, policy: Policy) -> Self:
        weights = policy.success_weight + policy.speed_weight + policy.cost_weight
        return cls(
            name=event.experiment,
            slot=event.slot,
            baseline=event.baseline,
            strategies=list(event.strategies),
            allocation=event.allocation,
            split={name: event.weights[name] if event.weights else 1.0 for name in event.strategies},
            sticky=event.sticky,
            outcome=event.outcome,
            min_sample=event.min_sample,
            max_sample=event.max_sample
            or (max(policy.max_sample, event.min_sample or 1) if policy.max_sample else None),
            settle_runs=policy.settle_runs if event.settle_runs is None else event.settle_runs,
            success_weight=policy.success_weight / weights,
            speed_weight=policy.speed_weight / weights,
            cost_weight=policy.cost_weight / weights,
        )

    def bonus(self, speed: float = USUAL, thrift: float = USUAL) -> float:
        """What a success scores. A failure scores 0 however quick it was, so failing fast earns nothing."""
        return self.success_weight + self.speed_weight * speed + self.cost_weight * thrift
