"""Group commit: requests that arrive during one durable write share the next."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from prometheus_client import Histogram

from strop_schemas.errors import Unreachable
from strop_streams.metrics import SECONDS

Item = TypeVar("Item")

WAITING_ITEMS = 200_000
STUCK_SECONDS = 5

_WRITES = Histogram("strop_write_seconds", "Time taken by a durable write of posts.", ["writer"], buckets=SECONDS)


class SharedWriter(Generic[Item]):
    """Writes in the order of arrival, on a thread of its own. For use from one event loop."""

    def __init__(self, name: str, write: Callable[[list[Item]], object]) -> None:
        self._write, self._seconds = write, _WRITES.labels(name)
        self._thread = ThreadPoolExecutor(1, f"strop-{name}")
        self._items: list[Item] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._writing: asyncio.Task[None] | None = None
        self._began = 0.0

    async def write(self, items: Sequence[Item]) -> None:
        """Returns once the items are durable. After an error they may or may not be."""
        if not items:
            return
        is_stuck = self._writing and time.monotonic() - self._began > STUCK_SECONDS
        if is_stuck or len(self._items) >= WAITING_ITEMS:
            raise Unreachable("the log is away, or cannot keep up with what is posted")
        waiter = asyncio.get_running_loop().create_future()
        self._items += items
        self._waiters.append(waiter)
        if not self._writing:
            self._writing, self._began = asyncio.create_task(self._write_all()), time.monotonic()
        await waiter

    def close(self) -> None:
        self._thread.shutdown()

    async def _write_all(self) -> None:
        while self._waiters:
            items, waiters = self._items, self._waiters
            failure: Exception | None = None
            self._items, self._waiters, self._began = [], [], time.monotonic()
            try:
                with self._seconds.time():
                    await asyncio.get_running_loop().run_in_executor(self._thread, self._write, items)
            except Unreachable as error:
                # Those who queued behind a write that timed out would only wait as long again.
                waiters, failure = waiters + self._waiters, error
                self._items, self._waiters = [], []
            except Exception as error:
                failure = error
            for waiter in waiters:
                if waiter.cancelled():
                    continue
                if failure:
                    waiter.set_exception(failure)
                else:
                    waiter.set_result(None)
        self._writing = None
