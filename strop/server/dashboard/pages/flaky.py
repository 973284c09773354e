"""Flaky and broken tasks, and those in quarantine."""

from strop.formats import Row
from strop.server.dashboard.visit import Visit
from strop.server.dashboard.window import window_of

VERDICTS = ["flaky", "broken", "suspect", "failing", "stable"]

_ORDER = f"indexOf({VERDICTS}, verdict), failure_rate DESC, agent, task, strategy, other_slots"


def flaky(visit: Visit) -> Row:
    window = window_of(visit, visit.agent)
    where, values = visit.where("agent", "verdict", "severity", searched="task")
    shown = "true" if visit.text("verdict") else "verdict != 'stable'"
    tasks = window.listing(visit, f"SELECT * FROM flaky_tasks WHERE {where} AND {shown}", values, _ORDER)
    return {"tasks": tasks, "verdicts": VERDICTS, "window": window}


def quarantine(visit: Visit) -> Row:
    where, values = visit.where("agent", searched="task")
    return {"tasks": visit.listing(f"SELECT * FROM quarantines WHERE {where}", values, "since DESC, agent, task")}
