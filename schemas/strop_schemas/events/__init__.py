"""Every event other than a run. Each module of this package holds the events of one topic."""

import pkgutil
from importlib import import_module

from strop_schemas.events.base import EVENT_TYPES, Event
from strop_schemas.run import Run

AnyEvent = Run | Event

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["EVENT_TYPES", "AnyEvent", "Event"]
