"""Strop: an event-sourced learning system for fleets of AI agents."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strop.client import Assignment, Client, Delivery, OpenRun, StropError
else:

    def __getattr__(name):
        """Loads the client on first use, so that the `strop` command does not pay for it."""
        if name not in __all__:
            raise AttributeError(f"module 'strop' has no attribute {name!r}")
        return getattr(import_module("strop.client"), name)


__all__ = ["Assignment", "Client", "Delivery", "OpenRun", "StropError"]
