"""The event by which an operator ends a regression."""

from typing import Literal

from pydantic import Field

from strop_schemas.events.base import Event
from strop_schemas.fields import Text


class RegressionAccepted(Event):
    """Makes an agent's present level its usual one, so that it is no longer declining."""

    type: Literal["regression_accepted"] = "regression_accepted"
    measure: Text | None = Field(None, description="Such as `success` or `cost_usd`. Without it, all that regressed.")
