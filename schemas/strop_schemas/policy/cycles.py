"""Policy for cycles."""

from pydantic import Field

from strop_schemas.policy.base import Settings


class CycleSettings(Settings):
    cycle_seconds: int = Field(3600, ge=1, le=31 * 86_400, description="Time between ticks.")
    retries: int = Field(3, ge=0, le=10, description="Further attempts at a cycle that failed.")
