"""What the server holds while it runs, and the work that it does besides answering requests."""

import asyncio
import math
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Annotated

from fastapi import Depends, Request

from strop.importers.otlp.held_traces import HeldTraces
from strop.server import scheduler
from strop.server.decision_feed import DecisionFeed
from strop.server.shared_writes import SharedWriter
from strop.server.sign_ins import SignIns
from strop.server.tokens import Tokens
from strop_schemas.errors import StropError, Unreachable
from strop_schemas.events import AnyEvent
from strop_streams.embedded.store import EmbeddedStore
from strop_streams.health import FOLD, Part, watch_log
from strop_streams.rollups import keep_rolling_up
from strop_streams.store import Store

_SWEEP_SECONDS = 10
_STOP_SECONDS = 20
# A server that is not ready gets no posts that could show it well again, so a failed write counts only this long.
_FAILED_WRITE_SECONDS = 30
_LEAST_FREE_BYTES = 16 * 2**20


class Services:
    """They run from `start`, which is called on the event loop, until `close`."""

    def __init__(self, store: Store, trusts_loopback: bool, mcp_approves: bool = False) -> None:
        self.store, self.trusts_loopback, self.mcp_approves = store, trusts_loopback, mcp_approves
        self.tokens = Tokens(store.settings.home)
        self.sign_ins = SignIns(self.tokens)
        self._traces = HeldTraces(store.settings.home / "otlp.sqlite", self._append)
        self.events = SharedWriter("events", self._append)
        self.spans = SharedWriter("otlp", self._traces.add)
        self.feed = DecisionFeed(store)
        self._stop = threading.Event()
        self._writes = Part("writes")
        self._write_failed_at = -math.inf

    def start(self) -> None:
        store, stop, loop = self.store, self._stop, asyncio.get_running_loop()
        # If one of these fails, so do posts or assignments. A failure of any other part only delays learning.
        self.vital_parts = [watch_log(store, stop), self.feed.part, self._writes]
        jobs: dict[Part, Callable[[], None]] = {
            self.feed.part: partial(self.feed.follow, loop, stop),
            self._writes: self._check_writes,
            Part("otlp"): self._sweep,
            Part("scheduler"): self._schedule,
            Part("rollups"): partial(keep_rolling_up, store, stop),
        }
        if isinstance(store, EmbeddedStore):
            jobs[FOLD] = partial(store.follow, stop)
        if store.settings.kafka and store.settings.otlp_topics:
            from strop.server.otlp_topics import follow_otlp_topics

            jobs[Part("otlp_topics")] = partial(follow_otlp_topics, store.settings, self._traces, stop)
        if store.settings.retention_days:
            from strop_streams.deletion.retention import keep_pruning

            jobs[Part("retention")] = partial(keep_pruning, store, stop)
        self.parts = list(dict.fromkeys([*self.vital_parts, *jobs]))
        for part in self.parts:
            part.publish()
        self._threads = [part.keep_running(work, stop) for part, work in jobs.items()]

    def close(self) -> None:
        self.events.close()
        self.spans.close()
        self._stop.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic())
        self._traces.close()

    def append_new(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        with self._noting_failure():
            return self.store.append_new(events)

    def _append(self, events: Sequence[AnyEvent]) -> None:
        with self._noting_failure():
            self.store.log.append(events)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (StropError, OSError) as error:
            self._write_failed_at = time.monotonic()
            self._writes.failed()
            raise Unreachable(str(error)) from None
        self._write_failed_at = -math.inf

    def _check_writes(self) -> None:
        if time.monotonic() - self._write_failed_at < _FAILED_WRITE_SECONDS:
            raise Unreachable("the last write to the log failed")
        home = self.store.settings.home
        if home.exists() and shutil.disk_usage(home).free < _LEAST_FREE_BYTES:
            raise Unreachable(f"the disk that holds {home} is full")

    def _schedule(self) -> None:
        scheduler.watch(self.store, self._stop)
        # `watch` returns early only if this server may not send ticks. It has logged why, so it is not called again.
        self._stop.wait()

    def _sweep(self) -> None:
        self._traces.sweep()
        self._stop.wait(_SWEEP_SECONDS)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


TheServices = Annotated[Services, Depends(_services)]
