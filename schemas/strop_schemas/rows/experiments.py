"""Experiments, proposals, and what each slot serves."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from msgspec import Struct, field

from strop_schemas.rows.base import Row

Status = Literal["running", "held", "won", "ended"]
Result = Literal["applied", "tie", "baseline_kept", "inconclusive", "won", "stopped", "superseded"]
HoldCause = Literal["silent_arm", "wrong_split", "task_mix", "unscored", "crossed_keys", "missing_data"]
ArmStatus = Literal["baseline", "testing", "won", "dropped", "rejected", "explored"]
ProposalStatus = Literal["open", "applied", "rolled_back", "returned", "rejected", "withdrawn", "superseded"]
Grounds = Literal["win", "tie"]
RollbackCause = Literal["guard", "operator", "win_withdrawn"]


class ArmFigures(Struct):
    """Each interval holds at all times at once. There is no gain until the baseline and the arm both have outcomes."""

    strategy: str
    status: ArmStatus
    weight: float
    runs: int
    sample: int = 0
    success_rate: float | None = None
    success_low: float = 0.0
    success_high: float = 1.0
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    confidence: float | None = None
    duration_ms: float | None = None
    cost_usd: float | None = None
    tokens: float | None = None
    # Over the baseline's. Tokens stand in for an unknown cost.
    cost_ratio: float | None = None
    duration_ratio: float | None = None


class GuardrailFigures(Struct):
    strategy: str
    measure: str
    bound: str
    value: float | None
    baseline: float | None
    ratio: float | None
    verdict: Literal["kept", "broken", "not known yet"]


class RouteFigures(Struct):
    """One row of a table, on the runs of its trial. The baseline's figures are for the same contexts."""

    table_name: str
    route: int
    context: str
    strategy: str
    share: float | None
    runs: int
    success_rate: float | None
    cost_usd: float | None
    baseline_runs: int
    baseline_success_rate: float | None
    baseline_cost_usd: float | None
    # For a thousand runs of any context.
    saved_per_1000_usd: float | None


class ArmDetail(Struct):
    # The name under which the slot would serve it.
    serves: str
    config: Any
    runs_needed: int | None = None


class ExperimentRow(Row):
    KIND: ClassVar[str] = "experiment"

    experiment: str
    slot: str
    baseline: str
    strategies: list[str]
    goal: str
    outcome: str
    score_name: str | None
    confined_to: str | None
    per: list[str]
    parent: str | None
    retrial_of: str | None
    max_sample: int | None
    settle_runs: int
    allocation: str
    sticky: bool
    status: Status
    result: Result | None
    summary: str
    hold: HoldCause | None
    runs: int
    unusable_runs: int
    arms: list[ArmFigures]
    # In the order of `arms`.
    details: list[ArmDetail]
    blockers: list[str]
    started_place: int
    ended_place: int | None
    # Of the challenger that was applied, or else is nearest to it.
    leader: str | None = None
    confidence: float | None = None
    checks: Any = ()
    applied: str | None = None
    cheaper: str | None = None
    sample: int = 0
    min_sample: int = 0
    settling: int = 0
    unscored: int = 0
    ci_runs: int = 0
    runs_needed: int | None = None
    ramp: list[float] = field(default_factory=list)
    # From 1.
    stage: int | None = None
    stage_needs: list[str] = field(default_factory=list)
    guardrails: list[GuardrailFigures] = field(default_factory=list)
    routes: list[RouteFigures] = field(default_factory=list)


class ExperimentPoint(Row):
    KIND: ClassVar[str] = "experiment_history"

    experiment: str
    runs: int
    timestamp: datetime | None
    arms: list[ArmFigures]


class ProposalRow(Row):
    KIND: ClassVar[str] = "proposal"

    slot: str
    experiment: str
    parent: str | None
    strategy: str
    baseline: str
    config: Any
    grounds: Grounds
    goal: str
    status: ProposalStatus
    # Of the decision that set the status.
    summary: str
    decision_id: str
    rollback_cause: RollbackCause | None
    confidence: float | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    cost_ratio: float | None
    duration_ratio: float | None
    blockers: list[str]
    checks: Any
    # Against its baseline, as its experiment measured it; and the runs since it was applied.
    saved_per_1000_usd: float | None
    runs_served: int


class StrategyRow(Row):
    KIND: ClassVar[str] = "strategy"

    strategy: str
    config: Any
    routing: Any
    experiment: str | None
    weights: dict[str, float]
    previous: str | None = None
    applied_by: str | None = None
    automatic: bool | None = None
    cycle: int | None = None
    guard_runs: int | None = None
    guard_level: float | None = None
    # By all the applications in force.
    saved_usd: float | None = None
    saved_per_1000_usd: float | None = None
