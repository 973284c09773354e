"""What is fixed when an experiment starts, so that nobody can pick the measure after seeing the data."""

from typing import Literal, Self

import msgspec
from msgspec import Struct

from strop_schemas.events.experiments import ExperimentStarted
from strop_schemas.guardrails import AMOUNTS
from strop_schemas.policy import Policy
from strop_schemas.routing import Condition
from strop_schemas.run import Run

# The rating of a duration or a cost that is usual for its task. Less tends to 1, and more to 0.
USUAL = 0.5


class Guardrail(Struct, frozen=True):
    """A bound on the mean of a measure. A relative one is a multiple of the baseline's mean."""

    measure: str
    bound: float
    is_upper: bool = True
    relative: bool = True
    # Its bound comes from the policy, and not from an operator's limit.
    from_policy: bool = False


class Retrial(Struct, frozen=True):
    """Why a strategy that the guard rolled back is tried again, and on whose authority it may return."""

    number: int
    # Decisions.
    rollback: str
    application: str
    # The experiment whose win first applied it.
    origin: str
    # The place from which it draws.
    starts_at: int
    automatic: bool
    by: str | None
    # The checks that the approval overrode.
    waived: list[str]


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
    goal: Literal["score", "cost", "speed"] = "score"
    score_name: str | None = None
    ramp: list[float] = []
    limits: list[Guardrail] = []
    where: Condition = {}
    per: list[str] = []
    # Set for the trial of a learned table: the experiment that learned it, and what is left of the success margin.
    parent: str | None = None
    margin: float | None = None
    # One of a series of tries may be wrong with only 1 / claims of the stated chance.
    claims: int = 1
    retrial: Retrial | None = None

    @classmethod
    def of(cls, event: ExperimentStarted, policy: Policy) -> Self:
        # With the goal cost or speed, the outcome and the saving are separate claims.
        weights = (
            (policy.success_weight, policy.speed_weight, policy.cost_weight) if event.goal == "score" else (1, 0, 0)
        )
        limits = [
            Guardrail(it.measure, (it.at_most or it.at_least or 0.0), it.at_most is not None, it.relative)
            for it in event.limits
        ]
        return cls(
            name=event.experiment,
            slot=event.slot,
            baseline=event.baseline,
            strategies=list(event.strategies),
            allocation=event.allocation,
            split={name: event.weights[name] if event.weights else 1.0 for name in event.strategies},
            sticky=event.sticky,
            outcome="score" if event.score_name else event.outcome,
            min_sample=event.min_sample,
            max_sample=event.max_sample
            or (max(policy.max_sample, event.min_sample or 1) if policy.max_sample else None),
            settle_runs=policy.settle_runs if event.settle_runs is None else event.settle_runs,
            success_weight=weights[0] / sum(weights),
            speed_weight=weights[1] / sum(weights),
            cost_weight=weights[2] / sum(weights),
            goal=event.goal,
            score_name=event.score_name,
            ramp=list(event.ramp),
            limits=limits,
            where=msgspec.convert(event.where, Condition, from_attributes=True),
            per=list(event.per),
        )

    @property
    def origin(self) -> str:
        """The experiment that a series of retrials goes back to."""
        return self.retrial.origin if self.retrial else self.name

    @property
    def by_score(self) -> bool:
        return self.outcome == "score"

    @property
    def usual_bonus(self) -> float:
        """What a success scores at the usual speed and cost. A failure scores 0, so failing fast earns nothing."""
        return self.success_weight + USUAL * (self.speed_weight + self.cost_weight)

    @property
    def measures(self) -> list[str]:
        """The amounts of a run that the experiment keeps means of."""
        return list(dict.fromkeys((*AMOUNTS, *(limit.measure for limit in self.limits))))

    def score_of(self, run: Run) -> float | None:
        if self.score_name is None:
            return run.score
        return run.scores.get(self.score_name) if run.scores else None
