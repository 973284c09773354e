"""What became of the events that were recorded."""

from dataclasses import dataclass


@dataclass
class Delivery:
    """Counts of events, for all clients of one destination in this process."""

    sent: int = 0
    """Durable in Strop's log, including any that an earlier process had spooled."""
    rejected: int = 0
    """Not valid. Each is logged with its cause, for the view `rejected_events`."""
    spooled: int = 0
    """Written to disk to be sent later."""
    lost: int = 0
    """Dropped, because neither the spool nor memory had room."""
    error: str | None = None
    """Why sending fails, until it works again."""
