"""Chooses the connection."""

from collections.abc import Callable

from strop.connections.base import Connection


def connect(on_notice: Callable[[str], None]) -> Connection:
    from strop.connections.local import LocalConnection

    return LocalConnection(on_notice)
