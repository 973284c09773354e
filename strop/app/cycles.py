"""Cycles: their reports, and the ticks that close them."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from pydantic import Field

from strop.app.agents import Measures, Trend
from strop.app.core import Action, Filter, Outcome, Page, Role, Session, TimedListing, action, paged, question
from strop.app.core.paging import LONGEST_PAGE
from strop.formats import counted, quoted
from strop_schemas.errors import Refused
from strop_schemas.fields import Name

_LAST = "(agent, cycle) IN (SELECT agent, cycles_completed FROM agents)"
_SCHEDULES = """
SELECT agent, cycles_completed, last_cycle_at, cycle_seconds, retries FROM agents
WHERE {agent:String} IN ('', agent) ORDER BY agent
"""
# A tick dated further ahead than this was a mistake, and must not stop the schedule until that day.
_BELIEVABLE_SKEW = timedelta(days=1)


class Cycle(Measures):
    agent: str
    cycle: int
    started_at: datetime | None
    ended_at: datetime
    trend: Trend | None
    drifts: list[str] = Field(description="Its regressions, recoveries and improvements, in words.")
    target_status: Literal["no_baseline", "too_early", "not_known", "behind", "on_track", "reached"]
    target_improvement: float
    target_days: int
    days: float | None = Field(description="Since the baseline was fixed.")
    improvement: float | None = Field(description="Of the score over the baseline's, with its 99% interval.")
    improvement_low: float | None
    improvement_high: float | None
    patterns_analysed: int
    patterns_detected: int
    live_experiments: list[str]
    applied: list[str]
    rolled_back: list[str]
    opportunities: list[dict[str, Any]]


class ListCycles(TimedListing):
    last: bool = Field(False, description="Only each agent's last cycle, the busiest first.")


@question()
def list_cycles(session: Session, request: ListCycles) -> Page[Cycle]:
    """The reports of closed cycles, newest first."""
    where = Filter(request).between("ended_at").search("agent").add(_LAST if request.last else "true")
    order = "runs DESC, agent" if request.last else "ended_at DESC, agent, cycle DESC"
    return paged(session, Cycle, "SELECT * FROM cycles", where, order)


class CloseCycles(Action):
    agent: Name | None = Field(None, description="Without it, every agent's.")
    new_baseline: bool = Field(False, description="Measure later cycles against the runs that come next.")


class ClosedCycles(Outcome):
    cycles: list[Cycle] = Field(default_factory=list)


@action()
def close_cycles(session: Session, request: CloseCycles) -> ClosedCycles:
    """Close the open cycles now, and give their reports."""
    check_can_tick(session)
    tick = {"type": "tick", "timestamp": datetime.now(UTC), "new_baseline": request.new_baseline}
    outcome = session.submit(request, *(tick | {"agent": it.agent} for it in read_schedules(session, request.agent)))
    page = list_cycles.function(session, ListCycles(agent=request.agent, last=True, limit=LONGEST_PAGE))
    if page.next_offset:
        session.notify(f"{counted(page.total, 'cycle')} closed, and only the busiest {LONGEST_PAGE:,} are listed")
    return ClosedCycles(**dict(outcome), cycles=page.items)


# The rest is for the scheduler, which retries by itself and must be able to stop at any time.


class Schedule(NamedTuple):
    """An agent's open cycle."""

    agent: str
    cycle: int
    opened_at: datetime | None
    interval: timedelta
    retries: int

    @property
    def tick_id(self) -> str:
        """It names the cycle, so a retry or a second scheduler's tick is a duplicate, which the fold drops."""
        return f"cycle-{self.cycle}"

    def due_at(self, now: datetime) -> datetime:
        """An agent that has had no tick is due at once."""
        if self.opened_at is None or self.opened_at > now + _BELIEVABLE_SKEW:
            return now
        return self.opened_at + self.interval


class Failure(NamedTuple):
    schedule: Schedule
    time: datetime
    attempts: int
    cause: str


def check_can_tick(session: Session) -> None:
    session.caller.require(Role.operator, "closing a cycle")
    if session.store.settings.kafka and not session.store.settings.operator_key:
        raise Refused("no cycles will run here, because ticks must be signed on Kafka: set STROP_OPERATOR_KEY")


def read_schedules(session: Session, agent: str | None) -> list[Schedule]:
    return [
        Schedule(
            row["agent"],
            row["cycles_completed"] + 1,
            row["last_cycle_at"] and datetime.fromisoformat(row["last_cycle_at"]),
            timedelta(seconds=row["cycle_seconds"]),
            row["retries"],
        )
        for row in session.query(_SCHEDULES, agent=agent or "")
    ]


def send_ticks(session: Session, due: Sequence[Schedule], now: datetime, on_progress: Callable[[int], None]) -> None:
    """Returns once they are learned, whether or not the fold accepted them."""
    from strop_schemas.events.cycles import Tick

    by = session.caller.name
    ticks = [Tick(agent=it.agent, event_id=it.tick_id, cycle=it.cycle, timestamp=now, by=by) for it in due]
    session.store.log.append(ticks)
    session.store.learn(on_progress)


def refusal_of(session: Session, schedule: Schedule) -> Refused:
    """For a cycle that is still open after its tick."""
    causes = [row["cause"] for row in session.store.refusals([schedule.tick_id]) if row["agent"] == schedule.agent]
    return Refused(": ".join([f"the tick of {quoted(schedule.agent)} was not accepted", *causes[:1]]))


def log_failures(session: Session, failures: Sequence[Failure]) -> None:
    from strop_schemas.events.cycles import CycleFailed

    events = []
    for it, time, attempts, cause in failures:
        # Two schedulers that fail in the same interval report one failure.
        event_id = f"{it.tick_id}-failed-{int(time.timestamp() // it.interval.total_seconds())}"
        events.append(CycleFailed(agent=it.agent, event_id=event_id, timestamp=time, attempts=attempts, cause=cause))
    session.store.log.append(events)
