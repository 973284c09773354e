"""Policy for failure patterns."""

from typing import Annotated, Literal

from pydantic import Field

from strop_schemas.policy.base import PolicyGroup

Cause = Literal["product_bug", "test_bug", "flake", "environment", "timeout", "configuration", "model", "unknown"]


class CustomCategory(PolicyGroup):
    """A user's category. With the name of a built-in one, it adds phrases to that or changes its advice."""

    name: str = Field(pattern=r"^[a-z][a-z0-9_-]{0,39}$")
    phrases: tuple[Annotated[str, Field(min_length=2, max_length=100)], ...] = Field(
        (), max_length=16, description="Plain text, any of which must be in the template. Case is ignored."
    )
    cause: Cause | None = None
    mitigation: str | None = Field(None, min_length=1, max_length=400)


class PatternSettings(PolicyGroup):
    pattern_count: int = Field(5, ge=1, le=10**6, description="Occurrences at which a pattern is reported.")
    pattern_confidence: float = Field(0.7, gt=0, lt=1, description="Confidence at which a pattern is reported.")
    pattern_quiet_runs: int = Field(
        200, ge=1, le=10**9, description="Runs that a pattern must be absent for before it counts as a return."
    )
    pattern_categories: tuple[CustomCategory, ...] = Field(
        (), max_length=32, description="Your own categories: a name, phrases, a cause and a mitigation each."
    )
