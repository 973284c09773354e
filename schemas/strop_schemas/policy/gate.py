"""Policy for experiments and the gate."""

from pydantic import Field

from strop_schemas.policy.base import Settings


class GateSettings(Settings):
    auto_apply: bool = Field(False, description="Apply a winner without an approval.")
    min_confidence: float = Field(0.9, ge=0.5, lt=1, description="Confidence that a decision must exceed.")
    min_success: float = Field(0.8, ge=0, lt=1, description="Success rate that an applied strategy must exceed.")
    min_sample: int = Field(100, ge=1, le=10**9, description="Runs that an experiment needs before it decides.")
