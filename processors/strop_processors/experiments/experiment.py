"""One experiment, and what its evidence shows under a policy."""

from collections.abc import Sequence
from math import sqrt
from typing import Literal, Self

import numpy as np
from msgspec import UNSET, Struct
from msgspec.structs import replace

from strop_processors.experiments import guardrails
from strop_processors.experiments.allocation import adaptive_weights, normalised, stage_weights
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.sample import Sample
from strop_processors.experiments.sticky import StickyKeys
from strop_processors.experiments.sums import OUTCOME, SCORE, Sums, Totals
from strop_processors.outcomes.bet import WORSE, Bet
from strop_processors.outcomes.evidence import BROAD, FOCUS, FOCUSED, confidence_of, evidence_needed
from strop_processors.outcomes.task_means import Floats, TaskMeans
from strop_schemas.guardrails import COST, DURATION
from strop_schemas.policy import Policy
from strop_schemas.rows.experiments import ArmStatus, HoldCause, Result, Status
from strop_schemas.strategies import LiveExperiment, Strategy

# Dropping is final and has several grounds, so each needs this many times the wealth that a win does.
DROP_CAUTION = 4
# Scores are bet on at full stakes while the square root of their noise is below this.
_FULL_STAKES = 0.424
_PRIOR_NOISE, _PRIOR_EXPOSURE = 3.0, 10.0


class Hold(Struct, frozen=True):
    cause: HoldCause
    reason: str


class RouteCounts(Struct, array_like=True):
    """The runs of one route of a table that got one strategy."""

    runs: int = 0
    successes: int = 0
    costed: int = 0
    cost: float = 0.0


class RouteTally(Struct):
    runs: int
    own: RouteCounts
    baseline: RouteCounts


class Arm(Struct):
    name: str
    # Its row in the sums. The baseline's is 0.
    index: int
    # What applying it would serve: in a confined experiment, a table that gives it only those contexts.
    strategy: Strategy
    status: ArmStatus
    runs: int = 0
    # The evidence and the lower end of the gain's interval when it won. Both hold for all later times.
    win: tuple[float, float] | None = None
    # Its units when they were last seen to rise, and how many were due then.
    last_heard: tuple[float, float] = (0.0, 0.0)
    # For each route of its table, and last for the other contexts.
    routes: list[RouteTally] = []

    @property
    def in_play(self) -> bool:
        return self.status not in ("dropped", "rejected")


class Thresholds(Struct, frozen=True):
    """From the policy. Those of an experiment that has ended stay as they were."""

    confidence: float
    min_sample: int
    success_margin: float
    tie_margin: float

    @classmethod
    def of(cls, plan: Plan, policy: Policy) -> Self:
        min_sample = plan.min_sample or min(policy.min_sample, plan.max_sample or policy.min_sample)
        margin = policy.success_margin if plan.margin is None else min(plan.margin, policy.success_margin)
        return cls(policy.min_confidence, min_sample, margin, policy.tie_margin)


class Ramp(Struct):
    shares: list[float]
    # The sums when the present stage began.
    start: Sums
    stage: int = 0
    # The last stage too is shown to be safe.
    is_complete: bool = False


class Experiment(Struct):
    plan: Plan
    # The baseline first.
    arms: list[Arm]
    sample: Sample
    thresholds: Thresholds
    started_place: int
    allocation: Literal["fixed", "adaptive"]
    weights: dict[str, float] = {}
    # What a run that logs no weights was drawn by. None once the split is no longer a fixed one.
    declared: dict[str, float] | None = None
    ramp: Ramp | None = None
    keys: StickyKeys | None = None
    # A retrial draws nothing at first.
    is_waiting: bool = False
    hold: Hold | None = None
    runs: int = 0
    ci_runs: int = 0
    unusable_runs: int = 0
    # Runs and scores until the next review.
    wait: int = 1
    next_refresh: int = 0
    next_checkpoint: int = 0
    # Set once it has ended.
    result: Result | None = None
    summary: str = ""
    cheaper: str | None = None
    applied: str | None = None
    ended_place: int = 0

    @classmethod
    def of(cls, plan: Plan, strategies: dict[str, Strategy], model: TaskMeans, policy: Policy, place: int) -> Self:
        """`model` has learned the agent's earlier successes."""
        names = [plan.baseline, *(name for name in plan.strategies if name != plan.baseline)]
        arms = [Arm(name, at, strategies[name], "testing" if at else "baseline") for at, name in enumerate(names)]
        for arm in arms[1:]:
            if routing := arm.strategy.routing:
                arm.routes = [RouteTally(0, RouteCounts(), RouteCounts()) for _ in range(len(routing.table.routes) + 1)]
        weighed = [measure for measure, weight in ((DURATION, plan.speed_weight), (COST, plan.cost_weight)) if weight]
        sample = Sample(
            Sums.zero(len(arms), len(plan.measures)),
            TaskMeans() if plan.by_score else model,
            plan.settle_runs,
            {measure: TaskMeans(mean=0.0, runs=0.0) for measure in weighed},
        )
        experiment = cls(plan, arms, sample, Thresholds.of(plan, policy), place, plan.allocation)
        experiment.is_waiting = plan.retrial is not None
        if plan.ramp:
            experiment.start_ramp(plan.ramp)
        else:
            experiment.weights = experiment.adaptive() if plan.allocation == "adaptive" else normalised(plan.split)
        experiment.declared = experiment.weights if plan.allocation == "fixed" else None
        return experiment

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def baseline(self) -> Arm:
        return self.arms[0]

    @property
    def challengers(self) -> list[Arm]:
        """Those still in play."""
        return [arm for arm in self.arms[1:] if arm.in_play]

    @property
    def winners(self) -> list[Arm]:
        return [arm for arm in self.arms if arm.status == "won"]

    @property
    def status(self) -> Status:
        if self.result:
            return "ended"
        return "held" if self.hold else "won" if self.winners else "running"

    @property
    def waits_until(self) -> int:
        """The place from which it will draw; 0 if it does."""
        return self.plan.retrial.starts_at if self.plan.retrial and self.is_waiting else 0

    @property
    def sums(self) -> Sums:
        return self.sample.sums

    @property
    def claims(self) -> int:
        return (len(self.arms) - 1) * self.plan.claims

    @property
    def needed(self) -> float:
        return evidence_needed(self.thresholds.confidence, self.claims)

    @property
    def needed_to_drop(self) -> float:
        return evidence_needed(self.thresholds.confidence, DROP_CAUTION * (len(self.arms) - 1))

    @property
    def bar(self) -> float:
        """The difference in score that a winner is shown to exceed."""
        return 0.0 if self.plan.goal == "score" else -self.thresholds.success_margin

    def arm(self, name: str) -> Arm:
        return next(arm for arm in self.arms if arm.name == name)

    def totals(self, arm: Arm) -> Totals:
        return self.sums.of(arm.index)

    def score(self, arm: Arm) -> Bet:
        return self.sums.bet(arm.index, SCORE, BROAD if self._expects_any_gain else FOCUSED)

    def outcome(self, arm: Arm) -> Bet:
        return self.sums.bet(arm.index, OUTCOME, BROAD)

    def saving(self, arm: Arm) -> guardrails.Reading:
        return guardrails.saving(self.plan, self.sums, arm.index)

    def is_compared(self, arm: Arm) -> bool:
        """Whether both it and the baseline have outcomes."""
        return arm.index > 0 and min(self.totals(arm).judged, self.totals(self.baseline).judged) > 1e-9

    def gain(self, arm: Arm) -> float | None:
        """The difference in score, on the scale on which a success at the usual speed and cost is 1."""
        effect = self.score(arm).effect if self.is_compared(arm) else None
        return None if effect is None else effect / self.plan.usual_bonus

    def confidence(self, evidence: float) -> float:
        return confidence_of(evidence, self.claims)

    def claim_evidence(self, arm: Arm) -> tuple[float, float]:
        """That it is better, or cheaper, or quicker; and that its outcome is within the margin."""
        if self.plan.goal == "score":
            return self.score(arm).evidence(), self.outcome(arm).evidence(-self.thresholds.success_margin)
        return self.saving(arm).evidence(), self.score(arm).evidence(self.bar)

    def win_evidence(self, arm: Arm) -> float:
        """Both claims must hold for a win, so the weaker evidence counts, and they need not share the error budget."""
        evidence = min(self.claim_evidence(arm))
        return max(evidence, arm.win[0]) if arm.win else evidence

    def ties(self, arm: Arm) -> bool:
        score, margin = self.score(arm), self.thresholds.tie_margin * self.plan.usual_bonus
        return (
            self.plan.goal == "score"
            and margin > 0.0
            and score.reaches(self.needed, margin, WORSE)
            and score.reaches(self.needed, -margin)
            and min(self.claim_evidence(arm)) <= self.needed
        )

    def best_first(self, arms: Sequence[Arm]) -> list[Arm]:
        if self.plan.goal == "score":
            return sorted(arms, key=lambda arm: -(self.gain(arm) or 0.0))
        return sorted(arms, key=lambda arm: self.saving(arm).ratio or 0.0)

    def settle(self) -> bool:
        """Bring the sums up to date. Returns whether a run that was already evidence has changed."""
        return self.sample.settle(self.plan, self._in_play(), self._scale())

    def up_to_date(self) -> "Experiment":
        """A copy to report from, as if it had just been settled."""
        settlement = self.sample.pending(self.plan, self._in_play(), self._scale())
        return self if settlement is None else replace(self, sample=replace(self.sample, sums=settlement.sums))

    def adaptive(self) -> dict[str, float]:
        evidence = {arm.name: self.score(arm).evidence(self.bar) for arm in self.challengers}
        return adaptive_weights(self.baseline.name, evidence)

    def start_ramp(self, shares: list[float], stage: int = 0) -> None:
        self.ramp, self.declared = Ramp(shares, self.sums.copy(), stage), None
        self.weights = stage_weights(self.baseline.name, [arm.name for arm in self.challengers], shares[stage])

    def take_out(self, arm: Arm, status: ArmStatus) -> None:
        arm.status, arm.win = status, None
        if self.keys:
            self.keys.take_out(arm.index)
        if self.allocation == "adaptive" and self.challengers:
            self.weights = self.adaptive()
        else:
            self.weights = normalised({name: weight for name, weight in self.weights.items() if name != arm.name})

    def served(self) -> LiveExperiment:
        strategies = {name: self.arm(name).strategy for name in self.weights}
        return live_experiment(self.plan, self.weights, strategies)

    @property
    def _expects_any_gain(self) -> bool:
        """A retrial's strategy has won before, maybe by far, and it gets few runs."""
        return self.plan.retrial is not None and self.plan.goal == "score"

    def _in_play(self) -> Floats:
        return np.array([arm.in_play for arm in self.arms], float)

    def _scale(self) -> float:
        """Of the stakes on the score. It comes from earlier runs, so any value is valid; a good one decides sooner."""
        if self._expects_any_gain:
            return 1.0
        noises, exposures = self.sums.totals[1:, -2:].sum(axis=0).tolist()
        exposure = exposures + _PRIOR_EXPOSURE
        noise = max(noises + _PRIOR_NOISE, 1e-9) / exposure
        if self.plan.goal == "score":
            return min(1.0, _FULL_STAKES / sqrt(noise))
        # Kelly's stake for a challenger that loses a fifth of the margin, or is as good as one is surely seen to be.
        best = max((self.score(arm).effect or 0.0 for arm in self.challengers), default=0.0)
        surely = best - 2 * sqrt(noise * (len(self.arms) - 1) / exposure)
        return min(1.0, (0.8 * max(self.thresholds.success_margin, 0.005) + max(0.0, surely)) / noise / FOCUS)


def live_experiment(plan: Plan, weights: dict[str, float], strategies: dict[str, Strategy]) -> LiveExperiment:
    configs = {name: it.config for name, it in strategies.items()}
    routings = {name: it.routing for name, it in strategies.items() if it.routing}
    return LiveExperiment(
        plan.name, plan.baseline, weights, configs, plan.sticky, routings or UNSET, plan.where or UNSET
    )
