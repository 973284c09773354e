"""Policy for lessons."""

from pydantic import Field

from strop_schemas.policy.base import PolicyGroup


class LessonSettings(PolicyGroup):
    lesson_approval: bool = Field(False, description="A mark's lesson waits for an operator's approval.")
    lesson_canary: bool = Field(
        True, description="Try a mark's or an agent's lesson on a random share of briefs first."
    )
    lesson_canary_share: float = Field(0.5, ge=0.05, le=0.9, description="Share of briefs that carry a new canary.")
    lesson_canary_runs: int = Field(
        20_000, ge=100, le=10**9, description="Runs after which a canary that is still undecided retires."
    )
    lesson_confidence: float = Field(0.9, ge=0.5, lt=1, description="Confidence that a canary's verdict must exceed.")
    lesson_margin: float = Field(0.05, ge=0, le=0.5, description="How much worse a lesson may do when tested again.")
    lesson_min_trust: float = Field(0.1, gt=0, lt=0.5, description="Trust below which a lesson is tested again.")
