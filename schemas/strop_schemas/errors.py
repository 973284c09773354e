"""Errors whose message is written for the user."""


class StropError(Exception):
    """A cause that the user can act on. Commands print it as one line and exit 2."""


class Unreachable(StropError):
    """Kafka, ClickHouse or the server did not answer. The same call may work later."""


class BadEvent(StropError):
    """An event that cannot be accepted. It goes to `rejected_events` with this message as the cause."""
