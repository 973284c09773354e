"""One reader of the decisions log for every waiting client and every assignment."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from prometheus_client import Gauge

from strop.client.followers import ERASED, Followers, SomeFollower
from strop.server.decision_index import DecisionIndex, Page
from strop_schemas.errors import Unreachable
from strop_streams.health import Part
from strop_streams.store import Store

_CATCH_UP_SECONDS = 5
_READ_SECONDS = 0.25

_WAITING = Gauge("strop_waiting_clients", "Requests that are waiting for a decision.")


class _Copy:
    """What is held of the decisions log. After an erasure a new one is read from the start."""

    def __init__(self) -> None:
        self.index = DecisionIndex()
        self.followers: defaultdict[str, Followers] = defaultdict(Followers)
        self.erasures: set[str] = set()


class DecisionFeed:
    """`follow` runs on a thread, and the rest on the event loop. A waiting client is a future."""

    def __init__(self, store: Store) -> None:
        self.part = Part("decisions", must_answer=True)
        self._store = store
        self._copy = _Copy()
        self._erasures_obeyed: set[str] = set()
        # The requests that wait for a decision, by agent. Under None are those that follow every agent.
        self._waiters: defaultdict[str | None, set[asyncio.Future[None]]] = defaultdict(set)
        self._caught_up = asyncio.Event()
        self._is_draining = False

    def follow(self, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        wait = 0.0
        while not stop.is_set():
            self._read(self._copy, wait, stop, lambda agents: loop.call_soon_threadsafe(self._wake, agents))
            if not wait and not stop.is_set():
                loop.call_soon_threadsafe(self._caught_up.set)
            if self._copy.erasures - self._erasures_obeyed:
                self._read_again(stop)
                loop.call_soon_threadsafe(lambda: self._wake(list(self._waiters)))
            self.part.answered()
            wait = _READ_SECONDS

    def _read(self, copy: _Copy, wait: float, stop: threading.Event, tell: Callable[[set[str | None]], object]) -> None:
        for decisions, positions in self._store.log.read_decisions(copy.index.positions, wait=wait):
            for decision in decisions:
                copy.followers[decision.agent].hear(decision)
                if decision.kind == ERASED:
                    copy.erasures.add(decision.decision_id)
            copy.index.add(decisions, positions)
            tell({None, *(decision.agent for decision in decisions)})
            if stop.is_set():
                return

    def _read_again(self, stop: threading.Event) -> None:
        """An erasure has rewritten decisions that were read before it."""
        fresh, erasures = _Copy(), set(self._copy.erasures)
        self._read(fresh, 0, stop, lambda _: self.part.answered())
        if not stop.is_set():
            self._copy, self._erasures_obeyed = fresh, erasures

    async def follower(self, kind: type[SomeFollower], agent: str) -> SomeFollower:
        """As of the agent's latest decision. While the log is away, as of the last that was read."""
        await self._catch_up()
        followers = self._copy.followers.get(agent)
        return followers[kind] if followers else kind()

    async def page(self, whose: str | Callable[[str], bool], cursor: str, wait: float) -> Page:
        """The decisions after the cursor, of one agent or all that pass a test. Waits up to `wait` seconds for one."""
        await self._catch_up()
        loop = asyncio.get_running_loop()
        deadline = loop.time() + wait
        while True:
            index = self._copy.index
            page = index.agent_page(whose, cursor) if isinstance(whose, str) else index.fleet_page(cursor, whose)
            if page.decisions or self._is_draining or loop.time() >= deadline:
                return page
            cursor = page.cursor
            await self._news(whose if isinstance(whose, str) else None, deadline)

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
