"""`strop patterns`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from strop.cli.commands import AgentFilter, AsJson
from strop.cli.terminal import print_json, say, warn
from strop.display.patterns import print_list, print_pattern
from strop.formats import counted, quoted
from strop.lookup import the_only
from strop.stores import current_store

if TYPE_CHECKING:
    from strop_streams.store import Store

app = typer.Typer()

_CONCENTRATIONS = 5
_DECISIONS = 10

_MATCHING = "{agent:String} IN ('', agent) AND {category:String} IN ('', category) AND {cause:String} IN ('', cause)"
_ONE = "agent = {agent:String} AND pattern_id = {pattern:String}"
_FIND = """
    SELECT * FROM patterns
    WHERE {agent:String} IN ('', agent) AND (startsWith(pattern_id, {id:String}) OR (agent, pattern_id) IN (
        SELECT agent, JSONExtractString(body, 'into') FROM reports WHERE kind = 'pattern_merge' AND key = {id:String}
    ))
    ORDER BY agent, pattern_id LIMIT 6
"""
_DETAILS = {
    "causes": f"""
        SELECT cause, count() AS count FROM runs WHERE {_ONE} AND NOT success GROUP BY cause ORDER BY count DESC, cause
    """,
    "over_represented": f"""
        SELECT * EXCEPT (agent, pattern_id) FROM pattern_concentrations WHERE {_ONE}
        ORDER BY dimension, evidence DESC, value LIMIT {_CONCENTRATIONS} BY dimension
    """,
    "effects": f"""
        SELECT * EXCEPT (agent, pattern_id, template, category) FROM pattern_effects
        WHERE {_ONE} AND effect != 'unclear' ORDER BY experiment, strategy
    """,
    "decisions": f"""
        SELECT decision_id, kind, run_id, summary FROM decisions
        WHERE agent = {{agent:String}} AND subject = {{pattern:String}} ORDER BY seq DESC LIMIT {_DECISIONS}
    """,
    "latest_run": f"SELECT run_id, task, error FROM runs WHERE {_ONE} AND NOT success ORDER BY place DESC LIMIT 1",
}


@app.command()
def patterns(
    pattern_id: Annotated[str | None, typer.Argument(help="Show this pattern in detail. Its start will do.")] = None,
    agent: AgentFilter = None,
    category: Annotated[str, typer.Option(help="Only this category, such as timeout.", show_default=False)] = "",
    cause: Annotated[str, typer.Option(help="Only this root cause, such as environment.", show_default=False)] = "",
    everything: Annotated[bool, typer.Option("--all", help="Also those below the policy's thresholds.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most patterns to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show what keeps failing, and why."""
    if pattern_id is not None:
        with current_store(agent) as store:
            pattern = _details(store, pattern_id, agent or "")
        (print_json if as_json else print_pattern)(pattern)
        return
    _check_cause(cause)
    with current_store(agent) as store:
        filters = {"agent": agent or "", "category": category, "cause": cause, "all": everything}
        shown = "(reported OR {all:Bool} AND count > 0)"
        order = "ORDER BY count DESC, agent, pattern_id"
        rows = store.query(f"SELECT * FROM patterns WHERE {_MATCHING} AND {shown} {order} LIMIT {limit}", **filters)
        (totals,) = store.query(
            f"SELECT countIf({shown}) AS listed, countIf(count > 0) AS known FROM patterns WHERE {_MATCHING}", **filters
        )
    if as_json:
        print_json(rows)
    elif rows:
        print_list(rows)
    else:
        say("No patterns to report.")
    if totals["listed"] > len(rows):
        warn(f"{totals['listed'] - len(rows):,} more: raise --limit to see them.")
    if totals["known"] > totals["listed"] and not as_json:
        say(f"{counted(totals['known'] - totals['listed'], 'pattern')} below the policy's thresholds: see --all.")


def _check_cause(cause: str) -> None:
    from typing import get_args

    from strop_schemas.errors import StropError
    from strop_schemas.policy.patterns import Cause

    if cause and cause not in get_args(Cause):
        raise StropError(f"--cause must be one of {', '.join(get_args(Cause))}")


def _details(store: "Store", pattern_id: str, agent: str) -> dict[str, Any]:
    pattern = the_only(
        store.query(_FIND, id=pattern_id, agent=agent),
        f"no pattern has the id {quoted(pattern_id)}",
        "give more of the id, or --agent",
        lambda it: f"{it['pattern_id']} of {it['agent']}",
    )
    for name, sql in _DETAILS.items():
        pattern[name] = store.query(sql, agent=pattern["agent"], pattern=pattern["pattern_id"])
    pattern["latest_run"] = next(iter(pattern["latest_run"]), None)
    return pattern
