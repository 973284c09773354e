"""The timeline of decisions, and the explanation of one."""

from strop.explanation import decisions_starting, explanation_of
from strop.formats import Row
from strop.server.dashboard.visit import Missing, Visit
from strop.server.dashboard.window import window_of
from strop_schemas.decision_ids import the_decision
from strop_schemas.errors import StropError

_TIMELINE = "SELECT decision_id, agent, seq, kind, summary, time FROM decisions WHERE {where}"
_KINDS = "SELECT kind FROM decisions WHERE {where} GROUP BY kind ORDER BY kind"


def decisions(visit: Visit) -> Row:
    where, values = visit.where("agent")
    kinds = visit.store.query(_KINDS.format(where=where), **values)
    where, values = visit.where("agent", "kind", searched="summary subject decision_id")
    if not visit.text("kind"):
        where += " AND kind != 'weights_refreshed'"
    # Runs bring their own times, so only `seq` is sure to give an agent's order.
    order = "seq DESC" if visit.agent else "time DESC, agent, seq DESC"
    return {"decisions": visit.listing(_TIMELINE.format(where=where), values, order), "kinds": kinds}


def decision(visit: Visit) -> Row:
    prefix = visit.text("id")
    matches = decisions_starting(visit.store, prefix)
    try:
        row = the_decision(prefix, matches)
    except StropError as error:
        raise Missing(f"{str(error)[0].upper()}{str(error)[1:]}.") from None
    window = window_of(visit, row["agent"], row["place"], after=0.5)
    return {"why": explanation_of(window.as_store(), row), "window": window}
