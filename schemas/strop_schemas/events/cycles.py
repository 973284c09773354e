"""Events of the cycle."""

from typing import Literal

from strop_schemas.events.base import Event
from strop_schemas.fields import Timestamp


class Tick(Event):
    """Closes a cycle. Its timestamp is the only time that the fold trusts."""

    type: Literal["tick"] = "tick"
    timestamp: Timestamp
