"""Tells people of decisions that need them: by signed webhook, and in chat or mail.

Each destination reads the decisions log by itself, so a slow one delays neither the fold nor another.
"""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from strop.server.notifications.destinations import destinations_in
from strop.server.notifications.notifier import Notifier
from strop_streams.health import Part
from strop_streams.store import Store

_STOP_SECONDS = 3


@contextmanager
def notifying(store: Store, own_url: str, environment: Mapping[str, str] = os.environ) -> Iterator[None]:
    """Run a thread for each destination that the environment names. Raises StropError if a setting is wrong."""
    base_url = (environment.get("STROP_PUBLIC_URL", "").strip() or own_url).rstrip("/")
    stop, threads = threading.Event(), []
    for destination in destinations_in(environment):
        part = Part(f"notify_{destination.name}")
        part.publish()
        threads.append(part.keep_running(Notifier(store, destination, base_url, stop).work, stop))
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(_STOP_SECONDS)
