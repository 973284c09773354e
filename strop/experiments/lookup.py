"""Reads experiments, proposals and applications from the views."""

import json
from typing import TYPE_CHECKING, Any

from strop.formats import Row, quoted
from strop.lookup import the_only
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop_streams.store import Store

# What an experiment has several of: the view, and the end of the query.
PARTS = {
    "arms": ("experiment_arms", "ORDER BY indexOf({strategies:Array(String)}, strategy)"),
    "proposals": ("proposals", "ORDER BY seq"),
    "patterns": ("pattern_effects", "AND effect != 'unclear' ORDER BY strategy, confidence DESC, pattern_id"),
}

_OF_AGENT = "({agent:String} = '' OR agent = {agent:String})"
_OF_EXPERIMENT = "agent = {agent:String} AND experiment = {experiment:String}"
_JSON_COLUMNS = ("checks", "config")


def experiments(store: "Store", agent: str | None, live: bool = False) -> list[Row]:
    """Live ones first, then the newest."""
    return _rows(
        store,
        f"SELECT * FROM experiments WHERE {_OF_AGENT} AND (status != 'ended' OR NOT {{live:Bool}}) "
        "ORDER BY status = 'ended', agent, seq DESC",
        agent=agent or "",
        live=live,
    )


def experiments_named(store: "Store", name: str, agent: str | None) -> list[Row]:
    sql = f"SELECT * FROM experiments WHERE {_OF_AGENT} AND experiment = {{name:String}} ORDER BY agent"
    return _rows(store, sql, agent=agent or "", name=name)


def find_experiment(store: "Store", name: str, agent: str | None) -> Row:
    found = experiments_named(store, name, agent)
    return the_only(
        found, f"no experiment is named {quoted(name)}", "name the agent with --agent", lambda it: it["agent"]
    )


def experiment_in_detail(store: "Store", name: str, agent: str | None) -> Row:
    """With its arms, its proposals and the patterns that its challengers remove or bring."""
    experiment = find_experiment(store, name, agent)
    return experiment | {name: part_of(store, experiment, name) for name in PARTS}


def part_of(store: "Store", experiment: Row, name: str) -> list[Row]:
    view, rest = PARTS[name]
    which = {key: experiment[key] for key in ("agent", "experiment", "strategies")}
    return _rows(store, f"SELECT * EXCEPT (agent, experiment) FROM {view} WHERE {_OF_EXPERIMENT} {rest}", **which)


def proposals(store: "Store", agent: str | None, everything: bool) -> list[Row]:
    sql = f"SELECT * FROM proposals WHERE {_OF_AGENT} AND (status = 'open' OR {{all:Bool}}) ORDER BY agent, seq DESC"
    return _rows(store, sql, agent=agent or "", all=everything)


def find_proposal(store: "Store", reference: str, agent: str | None) -> Row:
    """By its experiment's name, or else by the start of its id. Among several, the open ones count."""
    sql = (
        f"SELECT * FROM proposals WHERE {_OF_AGENT} AND (experiment = {{reference:String}} "
        "OR (startsWith(proposal_id, {reference:String}) AND length({reference:String}) >= 4)) ORDER BY agent, seq DESC"
    )
    found = _rows(store, sql, agent=agent or "", reference=reference)
    found = [row for row in found if row["experiment"] == reference] or found
    # A win that was withdrawn and then regained has two proposals, and the later one stands.
    found = list({(row["agent"], row["experiment"], row["strategy"]): row for row in reversed(found)}.values())
    return the_only(
        [row for row in found if row["status"] == "open"] or found,
        f"no proposal has the id or the experiment {quoted(reference)}: see strop proposals --all",
        "give the proposal's id",
        lambda it: f"{it['proposal_id']} ({it['strategy']} for {it['agent']})",
    )


def find_application(store: "Store", decision_id: str, agent: str | None) -> Row:
    """The `strategy_applied` decision with this id, or with an id that starts so."""
    sql = (
        f"SELECT agent, decision_id, kind FROM decisions WHERE {_OF_AGENT} AND startsWith(decision_id, {{id:String}}) "
        "AND length({id:String}) >= 4 ORDER BY decision_id LIMIT 6"
    )
    found = store.query(sql, agent=agent or "", id=decision_id)
    missing = f"no decision has the id {quoted(decision_id)}: see strop proposals --all"
    decision = the_only(found, missing, "give more of the id", lambda it: it["decision_id"])
    if decision["kind"] != "strategy_applied":
        raise StropError(f"{decision['decision_id']} is {decision['kind']}: only strategy_applied can be rolled back")
    return decision


def _rows(store: "Store", sql: str, **parameters: Any) -> list[Row]:
    return [
        row | {name: json.loads(row[name]) for name in _JSON_COLUMNS if name in row}
        for row in store.query(sql, **parameters)
    ]
