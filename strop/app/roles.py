"""What a token allows. `strop --help` imports this, so it stays light."""

from enum import StrEnum


class Role(StrEnum):
    """A reporter posts runs and follows an agent. A viewer reads everything. An operator does both, and steers."""

    reporter = "reporter"
    viewer = "viewer"
    operator = "operator"
