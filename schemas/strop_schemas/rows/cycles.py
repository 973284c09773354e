"""How an agent is doing now, and how it did in each cycle."""

from datetime import datetime
from typing import ClassVar, Literal

from msgspec import Struct

from strop_schemas.rows.base import Row
from strop_schemas.rows.opportunities import Opportunity

Trend = Literal["improving", "stable", "declining"]
TargetStatus = Literal["no_baseline", "too_early", "not_known", "behind", "on_track", "reached"]


class Measures(Struct):
    """Of a stretch of runs. Duration and cost are means over the runs that have one."""

    runs: int = 0
    success_rate: float | None = None
    error_rate: float | None = None
    duration_ms: float | None = None
    cost_usd: float | None = None
    score: float | None = None


class AgentRow(Row):
    KIND: ClassVar[str] = "agent"

    total: Measures
    recent: Measures
    baseline: Measures
    improvement: float | None
    trend: Trend | None
    # How much the latest runs' tasks alone move the success rate.
    task_mix_effect: float
    cycles_completed: int
    cycles_failed: int
    cycle_seconds: int
    retries: int
    last_cycle_at: datetime | None
    last_failure: str | None
    last_failure_at: datetime | None
    cycle_is_failing: bool


class Target(Struct):
    """Where the score stands against the policy's target. The range is a 99% interval of the improvement."""

    status: TargetStatus
    target_improvement: float
    target_days: int
    days: float | None = None
    improvement: float | None = None
    low: float | None = None
    high: float | None = None


class CycleRow(Row):
    """Its key is the cycle's number."""

    KIND: ClassVar[str] = "cycle"

    started_at: datetime | None
    ended_at: datetime
    own: Measures
    baseline: Measures
    trend: Trend | None
    target: Target
    patterns_analysed: int
    patterns_detected: int
    live_experiments: list[str]
    applied: list[str]
    rolled_back: list[str]
    # The summaries of its regressions, recoveries and improvements.
    drifts: list[str]
    opportunities: list[Opportunity]
