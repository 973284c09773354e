"""Policy for regressions."""

from pydantic import Field

from strop_schemas.policy.base import PolicyGroup


class RegressionSettings(PolicyGroup):
    regression_drop: float = Field(0.03, gt=0, le=1, description="Smallest fall in success or score to report.")
    regression_ratio: float = Field(1.25, gt=1, le=1000, description="Smallest ratio of cost or duration to report.")
