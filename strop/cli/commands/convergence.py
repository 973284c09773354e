"""`strop convergence` and `strop compare`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from strop.cli.commands import AgentFilter, AgentName, AsJson
from strop.cli.terminal import print_json, print_table, say
from strop.display.convergence import print_comparison, print_factors, print_loop
from strop.lookup import the_agent
from strop.stores import current_store

if TYPE_CHECKING:
    from strop_streams.store import Store

app = typer.Typer()

_DETAILED_AGENTS = 5

_REVISIONS = """
    SELECT * FROM (
        SELECT * FROM convergence WHERE {agent:String} IN ('', agent) ORDER BY number DESC LIMIT {limit:UInt32} BY agent
    ) ORDER BY agent, number
"""
_KINDS = """
    SELECT change_kind, count() AS revisions, sum(c.fixes) AS fixes, sum(c.regressions) AS regressions,
        countIf(reading = 'improving') AS improving
    FROM convergence AS c WHERE agent = {agent:String} AND change_kind IS NOT NULL AND reading != 'unknown'
    GROUP BY change_kind ORDER BY fixes - regressions DESC, change_kind
"""


class By(StrEnum):
    revision = "revision"
    strategy = "strategy"


@app.command()
def compare(
    before: Annotated[str, typer.Argument(metavar="A", help="A revision (its start will do) or a strategy.")],
    after: Annotated[str, typer.Argument(metavar="B", help="The one that may have fixed or broken tasks.")],
    agent: AgentName = None,
    by: Annotated[By | None, typer.Option(help="What A and B are, if they could be either.")] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(help="What B was aimed at: tasks (* and ? are wildcards), pattern:ID or category:NAME."),
    ] = None,
    factors: Annotated[
        bool, typer.Option("--factors", help="A and B are context keys, or `agent`: show main effects and interaction.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show which tasks a revision or strategy fixed and broke. It counts what exceeds the noise of reruns."""
    from strop.comparisons import compare_sides, cross_factors, find_sides
    from strop_schemas.errors import StropError

    if factors and (by or target):
        raise StropError("--factors goes with neither --by nor --target")
    if before == after:
        raise StropError("A and B must differ")
    with current_store(agent) as store:
        if factors:
            agent = agent if "agent" in (before, after) else the_agent(store, agent)
            result = cross_factors(store, agent, before, after)
        else:
            agent = the_agent(store, agent)
            dimension, (before, after) = find_sides(store, agent, (before, after), by.value if by else None)
            result = compare_sides(store, agent, dimension, before, after, target or ())
    (print_json if as_json else print_factors if factors else print_comparison)(result)


@app.command()
def convergence(
    agent: AgentFilter = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="The most revisions to list for an agent.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Show whether revisions still fix more than they break. It also says when to stop."""
    by_agent: dict[str, list[dict[str, Any]]] = {}
    with current_store(agent) as store:
        for row in store.query(_REVISIONS, agent=agent or "", limit=limit):
            by_agent.setdefault(row.pop("agent"), []).append(row)
        detailed = len(by_agent) <= _DETAILED_AGENTS
        loops = [_loop(store, name, revisions, detailed) for name, revisions in by_agent.items()]
    if as_json:
        print_json(loops)
    elif not loops:
        say("Nothing to compare yet: that takes runs with a task, from two revisions.")
    elif detailed:
        for at, loop in enumerate(loops):
            print_loop(loop, first=not at)
    else:
        print_table(("Agent", "Reading", "Advice"), ((it["agent"], it["reading"], it["advice"]) for it in loops))
        say("\nName one with --agent to see its revisions.")


def _loop(store: "Store", agent: str, revisions: list[dict[str, Any]], detailed: bool) -> dict[str, Any]:
    from strop.comparisons import compare_sides

    latest = next((row for row in reversed(revisions) if row["reading"] != "unknown"), revisions[-1])
    loop = {"agent": agent, "reading": latest["reading"], "advice": latest["advice"], "revisions": revisions}
    if not detailed:
        return loop
    for row in revisions:
        row["interference"] = None
        if row["change_target"] or row is revisions[-1]:
            comparison = compare_sides(store, agent, "revision", row["previous"], row["revision"])
            row["interference"], loop["residual"] = comparison["interference"], comparison["residual"]
    return loop | {"kinds": store.query(_KINDS, agent=agent)}
