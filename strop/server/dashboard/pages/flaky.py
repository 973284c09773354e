"""Flaky and broken tests, those in quarantine, and the pass rates of live agents' tasks."""

from strop.app.core import together
from strop.app.flaky import list_flaky_tasks, list_pass_k, list_task_rates
from strop.app.quarantine import list_quarantines
from strop.formats import Row
from strop.server.dashboard.visit import Visit

_PASS_K_ROWS = 8


def flaky(visit: Visit) -> Row:
    fields = visit.filters(list_flaky_tasks, "agent", "q", "verdict", "severity")
    # The gravest come first, so the unsettled can follow them without hiding any.
    return {"tasks": visit.listing(list_flaky_tasks, fields | {"all": True})}


def quarantine(visit: Visit) -> Row:
    return {"tasks": visit.listing(list_quarantines, visit.filters(list_quarantines, "agent", "q"))}


def tasks(visit: Visit) -> Row:
    fields = visit.filters(list_task_rates, "agent", "q", "strategy")
    return together(
        tasks=lambda: visit.listing(list_task_rates, fields),
        pass_k=lambda: (
            visit.listing(list_pass_k, {"agent": fields["agent"]}, "k", _PASS_K_ROWS) if "agent" in fields else None
        ),
    )
