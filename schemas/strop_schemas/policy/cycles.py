"""Policy for cycles and opportunities."""

from pydantic import Field

from strop_schemas.policy.base import PolicyGroup


class CycleSettings(PolicyGroup):
    cycle_seconds: int = Field(3600, ge=1, le=31 * 86_400, description="Time between ticks.")
    retries: int = Field(3, ge=0, le=10, description="Further attempts at a cycle that failed.")
    baseline_runs: int = Field(500, ge=10, le=10**7, description="Runs that a tick needs to fix the baseline.")
    target_improvement: float = Field(0.2, gt=0, le=10, description="Rise in score to aim at, over the baseline's.")
    target_days: int = Field(30, ge=1, le=3650, description="Days in which to reach that target.")
    opportunity_gain: float = Field(0.02, ge=0, lt=1, description="Gain in success that makes an opportunity.")
