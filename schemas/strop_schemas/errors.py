"""Errors whose message is written for the user. Each interface turns the `kind` into its own status."""

from typing import ClassVar


class StropError(Exception):
    """A cause that the user can act on. Commands print it as one line and exit 2."""

    kind: ClassVar[str] = "invalid"


class NotFound(StropError):
    """Nothing has the name or id that was given."""

    kind = "not_found"


class Ambiguous(StropError):
    """Several things fit what was given. The message names some."""

    kind = "ambiguous"


class Refused(StropError):
    """A well-formed action that the present state does not allow."""

    kind = "refused"


class Forbidden(StropError):
    """The caller's role or agents do not cover this."""

    kind = "forbidden"


class Unreachable(StropError):
    """Kafka, ClickHouse, the disk or the server cannot serve now. The same call may work later."""

    kind = "unavailable"


class BadEvent(Refused):
    """An event that cannot be accepted. It goes to `rejected_events` with this message as the cause."""
