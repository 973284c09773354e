"""Policy for failure patterns."""

from pydantic import Field

from strop_schemas.policy.base import Settings


class PatternSettings(Settings):
    pattern_count: int = Field(5, ge=1, le=10**6, description="Occurrences at which a pattern is reported.")
    pattern_confidence: float = Field(0.7, gt=0, lt=1, description="Confidence at which a pattern is reported.")
