"""Policy for experiments and the gate."""

from pydantic import Field

from strop_schemas.policy.base import PolicyGroup

MAX_SAMPLE = 10**9
MAX_SETTLE_RUNS = 2_000


class GateSettings(PolicyGroup):
    auto_apply: bool = Field(False, description="Apply a winner without an approval.")
    min_confidence: float = Field(0.9, ge=0.5, lt=1, description="Confidence that a decision must exceed.")
    min_success: float = Field(0.8, ge=0, lt=1, description="Success rate that an applied strategy must exceed.")
    min_sample: int = Field(100, ge=1, le=MAX_SAMPLE, description="Runs that an experiment needs before it decides.")
    max_sample: int = Field(0, ge=0, le=MAX_SAMPLE, description="Runs at which a new experiment ends; 0 for never.")
    settle_runs: int = Field(
        0, ge=0, le=MAX_SETTLE_RUNS, description="Later runs that a new experiment waits for before it counts a run."
    )
    success_weight: float = Field(0.7, gt=0, le=1, description="Weight of success in the score.")
    speed_weight: float = Field(0.3, ge=0, le=1, description="Weight of speed in the score.")
    cost_weight: float = Field(0.0, ge=0, le=1, description="Weight of low cost in the score.")
    success_margin: float = Field(0.02, ge=0, le=0.5, description="How much less often a winner may succeed.")
    tie_margin: float = Field(0.03, ge=0, le=0.5, description="Scores shown to be this close are a tie; 0 for never.")
    max_cost_factor: float = Field(
        1.5, ge=1, le=1e6, description="Times the baseline's cost that a strategy applied automatically may cost."
    )
    max_duration_factor: float = Field(
        1.5, ge=1, le=1e6, description="Times the baseline's duration that a strategy applied automatically may take."
    )
    ramp_margin: float = Field(
        0.1, gt=0, le=0.5, description="How much less often a challenger may succeed, and still get a larger share."
    )
    retrial_share: float = Field(
        0.2, ge=0, le=0.5, description="Share of runs for a strategy's retrial after the guard's rollback; 0 for none."
    )
    max_applications: int = Field(3, ge=0, le=3, description="Automatic applications in one cycle.")
    guard_runs: int = Field(
        20_000, ge=0, le=MAX_SAMPLE, description="Runs for which the guard watches an applied strategy; 0 for none."
    )
