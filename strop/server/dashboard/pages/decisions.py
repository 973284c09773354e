"""The timeline of decisions, and the explanation of one."""

from strop.app.core import together
from strop.app.decisions import list_decision_kinds, list_decisions
from strop.app.explain import explain_decision
from strop.formats import Row
from strop.server.dashboard.visit import Visit
from strop_schemas.errors import NotFound

_RUNS, _MOST_RUNS = 40, 1_000


def decisions(visit: Visit) -> Row:
    fields = visit.filters(list_decisions, "agent", "q", "kind", "subject", "experiment", "since", "until", "range")
    return together(
        decisions=lambda: visit.listing(list_decisions, fields), kinds=lambda: visit.ask(list_decision_kinds)
    )


def decision(visit: Visit) -> Row:
    if not visit.text("id").strip():
        raise NotFound("the address names no decision")
    runs = _MOST_RUNS if visit.text("show") == "all" else _RUNS
    return {"why": visit.ask(explain_decision, decision_id=visit.text("id").strip(), runs=runs)}
