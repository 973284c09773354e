"""Events of the cycle."""

from typing import Literal

from pydantic import Field

from strop_schemas.events.base import Event
from strop_schemas.fields import RedactedText, Timestamp


class Tick(Event):
    """Closes a cycle. Its timestamp is the only time that the fold trusts."""

    type: Literal["tick"] = "tick"
    timestamp: Timestamp
    cycle: int | None = Field(None, ge=1, le=10**12, description="Refuse the tick unless this cycle is the open one.")
    new_baseline: bool = Field(False, description="Measure later cycles against the runs that come next.")


class CycleFailed(Event):
    """A scheduler gave up on a tick. The cycle stays open."""

    type: Literal["cycle_failed"] = "cycle_failed"
    timestamp: Timestamp
    attempts: int = Field(1, ge=1, le=10**6)
    cause: RedactedText
