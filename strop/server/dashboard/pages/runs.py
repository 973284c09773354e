"""Runs, and the events that were rejected."""

from strop.app.core import together
from strop.app.rejects import list_rejection_problems
from strop.app.runs import list_rejected, list_runs
from strop.formats import Row
from strop.server.dashboard.visit import Visit

# The fields of a run that its list can be filtered by.
FILTERS = ("task", "strategy", "experiment", "revision", "source", "pattern_id", "cause", "run_id", "trace_id")
_OTHER_FILTERS = ("failed_tool", "first_place", "last_place")
_PROBLEMS = 5


def runs(visit: Visit) -> Row:
    fields = visit.filters(list_runs, "agent", "q", "since", "until", "range", *FILTERS, *_OTHER_FILTERS)
    fields["success"] = {"passed": True, "failed": False}.get(visit.text("outcome"))
    return {"runs": visit.listing(list_runs, fields), "filters": FILTERS, "other_filters": _OTHER_FILTERS}


def rejected(visit: Visit) -> Row:
    fields = visit.filters(list_rejected, "agent", "q", "cause", "problem", "since", "until", "range")
    whose = visit.filters(list_rejection_problems, "agent")
    return together(
        events=lambda: visit.listing(list_rejected, fields),
        problems=lambda: visit.listing(list_rejection_problems, whose, "problems", _PROBLEMS),
    )
