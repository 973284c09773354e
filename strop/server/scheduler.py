"""Sends the ticks that close cycles. All that it knows comes from the log, so it can be stopped or run twice."""

import logging
import threading
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from strop.app import cycles
from strop.app.core import Caller, Session
from strop.app.cycles import Failure, Schedule
from strop.formats import counted
from strop_schemas.errors import StropError
from strop_streams.log import Positions
from strop_streams.store import Store

logger = logging.getLogger(__name__)

# How long a new agent or a new interval may go unnoticed. Each look takes the embedded store from other processes.
POLL_SECONDS = 15.0
_LEAST_PAUSE_SECONDS = 0.2
_LONGEST_BACKOFF_SECONDS = 30
_UNLOGGED_FAILURES = 100_000

OnTicks = Callable[[Sequence[Schedule]], None]


class _Stopped(Exception):
    pass


class Scheduler:
    def __init__(
        self,
        store: Store,
        stop: threading.Event,
        agent: str | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._store, self._stop, self._agent, self._clock = store, stop, agent, clock
        self._session = Session(store, Caller.local())
        self._schedules: list[Schedule] = []
        self._read_at: Positions | None = None
        # When a cycle that failed may be tried again, so that an outage counts once an interval.
        self._resting: dict[str, datetime] = {}
        self._unlogged: list[Failure] = []

    def step(self, on_ticks: OnTicks | None = None) -> float:
        """Tick the agents that are due, and return the seconds until the next step."""
        try:
            self._log_failures()
            self.read()
            is_readable = True
        except StropError as error:
            logger.warning("the schedule of cycles cannot be read: %s", error)
            is_readable = False
        now = self._clock()
        if due := [it for it in self._schedules if self._due_at(it, now) <= now]:
            closed = self.close(due)
            if closed and on_ticks:
                on_ticks(closed)
        now = self._clock()
        waits = [(self._due_at(it, now) - now).total_seconds() for it in self._schedules]
        return max(_LEAST_PAUSE_SECONDS if is_readable else 1.0, min([POLL_SECONDS, *waits]))

    def read(self) -> list[Schedule]:
        # Asking the embedded log takes no lease, and nothing has changed unless it grew.
        position = None if self._store.settings.kafka else self._store.log.ends()
        if position is None or position != self._read_at:
            self._store.refresh()
            self._schedules, self._read_at = cycles.read_schedules(self._session, self._agent), position
        return self._schedules

    def close(self, due: Sequence[Schedule]) -> list[Schedule]:
        """Close these cycles, retrying as each policy says. Returns those that closed, and logs those that failed."""
        pending, attempts = list(due), 0
        while pending:
            try:
                self._tick(pending)
                break
            except _Stopped:
                break
            except StropError as error:
                pending, attempts = self._still_open(pending), attempts + 1
                if spent := [it for it in pending if it.retries < attempts]:
                    self._give_up(spent, attempts, str(error))
                pending = [it for it in pending if it.retries >= attempts]
            if pending and self._stop.wait(min(2 ** (attempts - 1), _LONGEST_BACKOFF_SECONDS)):
                break
        still_open = set(self._still_open(due))
        return [it for it in due if it not in still_open]

    def _still_open(self, schedules: Sequence[Schedule]) -> list[Schedule]:
        open_cycles = {it.agent: it.cycle for it in self._schedules}
        return [it for it in schedules if open_cycles.get(it.agent) == it.cycle]

    def _due_at(self, schedule: Schedule, now: datetime) -> datetime:
        due_at = schedule.due_at(now)
        return max(due_at, self._resting.get(schedule.agent, due_at))

    def _tick(self, due: Sequence[Schedule]) -> None:
        cycles.send_ticks(self._session, due, self._clock(), self._check_stop)
        self.read()
        if still_open := self._still_open(due):
            raise cycles.refusal_of(self._session, still_open[0])

    def _check_stop(self, _: int) -> None:
        if self._stop.is_set():
            raise _Stopped

    def _give_up(self, schedules: Sequence[Schedule], attempts: int, cause: str) -> None:
        logger.warning("%s failed after %s: %s", counted(len(schedules), "cycle"), counted(attempts, "attempt"), cause)
        now = self._clock()
        for it in schedules:
            self._resting[it.agent] = now + it.interval
            self._unlogged.append(Failure(it, now, attempts, cause[:1_000]))
        del self._unlogged[:-_UNLOGGED_FAILURES]
        try:
            self._log_failures()
        except StropError:
            logger.warning("the failure will be logged once the log can be reached")

    def _log_failures(self) -> None:
        if self._unlogged:
            cycles.log_failures(self._session, self._unlogged)
            self._unlogged = []


def watch(store: Store, stop: threading.Event, agent: str | None = None, on_ticks: OnTicks | None = None) -> None:
    """Tick each agent at its policy's interval until told to stop. No failure ends it."""
    try:
        cycles.check_can_tick(Session(store, Caller.local()))
    except StropError as error:
        logger.warning("%s", error)
        return
    scheduler = Scheduler(store, stop, agent)
    while not stop.is_set():
        try:
            pause = scheduler.step(on_ticks)
        except Exception:
            logger.exception("the scheduler met an unexpected error, and carries on")
            pause = POLL_SECONDS
        stop.wait(pause)
