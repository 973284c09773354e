"""One reader of the decisions log for every waiting client and every assignment."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from prometheus_client import Gauge

from strop.assignment import Assignment, Strategies
from strop.server.decision_index import DecisionIndex, Page
from strop_schemas.errors import Unreachable
from strop_streams.health import Part
from strop_streams.store import Store

_CATCH_UP_SECONDS = 5
_READ_SECONDS = 0.25
_NO_STRATEGIES = Strategies()

_WAITING = Gauge("strop_waiting_clients", "Requests that are waiting for a decision.")


class DecisionFeed:
    """`follow` runs on a thread, and the rest on the event loop. A waiting client is a future."""

    def __init__(self, store: Store) -> None:
        self.part = Part("decisions", must_answer=True)
        self._store = store
        self._index = DecisionIndex()
        self._strategies: defaultdict[str, Strategies] = defaultdict(Strategies)
        # By agent, and under None those who wait for any.
        self._waiters: defaultdict[str | None, set[asyncio.Future[None]]] = defaultdict(set)
        self._caught_up = asyncio.Event()
        self._is_draining = False

    def follow(self, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        wait = 0.0
        while not stop.is_set():
            for decisions, positions in self._store.log.read_decisions(self._index.positions, wait=wait):
                for decision in decisions:
                    self._strategies[decision.agent].hear(decision)
                self._index.add(decisions, positions)
                loop.call_soon_threadsafe(self._wake, {None, *(decision.agent for decision in decisions)})
                if stop.is_set():
                    return
            if not wait:
                loop.call_soon_threadsafe(self._caught_up.set)
            self.part.answered()
            wait = _READ_SECONDS

    async def assign(self, agent: str, slot: str, key: str | None, default: str | None) -> Assignment:
        """While the log is away, by the last decisions read."""
        await self._catch_up()
        return self._strategies.get(agent, _NO_STRATEGIES).assign(slot, key, default)

    async def page(self, agent: str | None, cursor: str, wait: float) -> Page:
        """The decisions after the cursor. If there are none, waits up to `wait` seconds for the first."""
        await self._catch_up()
        loop = asyncio.get_running_loop()
        deadline = loop.time() + wait
        while True:
            page = self._index.agent_page(agent, cursor) if agent else self._index.fleet_page(cursor)
            if page.decisions or self._is_draining or loop.time() >= deadline:
                return page
            cursor = page.cursor
            await self._news(agent, deadline)

    def drain(self) -> None:
        """Answer those who wait, so that they do not hold up a shutdown."""
        self._is_draining = True
        self._wake(list(self._waiters))

    async def _catch_up(self) -> None:
        # Half a log would name a strategy that was rolled back since.
        if not self._caught_up.is_set():
            try:
                await asyncio.wait_for(self._caught_up.wait(), _CATCH_UP_SECONDS)
            except TimeoutError:
                raise Unreachable("the server has not read the decisions log yet") from None

    async def _news(self, agent: str | None, deadline: float) -> None:
        waiter = asyncio.get_running_loop().create_future()
        self._waiters[agent].add(waiter)
        try:
            with _WAITING.track_inprogress(), suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await waiter
        finally:
            self._waiters[agent].remove(waiter)
            if not self._waiters[agent]:
                del self._waiters[agent]

    def _wake(self, agents: Iterable[str | None]) -> None:
        for agent in agents:
            for waiter in self._waiters.get(agent, ()):
                if not waiter.done():
                    waiter.set_result(None)
