"""`strop convergence` and `strop compare`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from strop.commands import AgentFilter, AgentName, AsJson, current_store, the_agent
from strop.formats import counted, one_line, percent
from strop.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from strop_streams.store import Store

app = typer.Typer()

_NAMED_TASKS = 15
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
    """Show which tasks B fixed and broke, beyond the noise of reruns."""
    from strop.comparisons import compare_sides, cross_factors, find_sides
    from strop_schemas.errors import StropError

    if factors and (by or target):
        raise StropError("--factors goes with neither --by nor --target")
    if before == after:
        raise StropError("A and B must differ")
    with current_store() as store:
        if factors:
            agent = agent if "agent" in (before, after) else the_agent(store, agent)
            result = cross_factors(store, agent, before, after)
        else:
            agent = the_agent(store, agent)
            dimension, (before, after) = find_sides(store, agent, (before, after), by.value if by else None)
            result = compare_sides(store, agent, dimension, before, after, target or ())
    (print_json if as_json else _print_factors if factors else _print_comparison)(result)


@app.command()
def convergence(
    agent: AgentFilter = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="The most revisions to list for an agent.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Show whether revisions still fix more than they break, and when to stop."""
    by_agent: dict[str, list[dict[str, Any]]] = {}
    with current_store() as store:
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
            _print_loop(loop, first=not at)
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


def _print_loop(loop: dict[str, Any], first: bool) -> None:
    say(("" if first else "\n") + f"{loop['agent']}: {loop['reading']}. {loop['advice']}\n")
    print_table(
        ("Revision", "Tasks", "Fixed", "Regressed", "Interference", "Within noise", "Success", "Change", "Reading"),
        (
            (
                one_line(row["revision"], 20),
                *(row[name] for name in ("tasks", "fixes", "regressions")),
                None if row["interference"] is None else len(row["interference"]),
                row["within_noise"],
                percent(row["success_after"]),
                row["change_kind"] and one_line(row["change_kind"], 30),
                row["reading"],
            )
            for row in loop["revisions"]
        ),
    )
    if loop["kinds"]:
        say()
        print_table(
            ("Kind of change", "Revisions", "Fixed", "Regressed", "Improving"), (row.values() for row in loop["kinds"])
        )
    _print_residual(loop["residual"])


def _print_comparison(result: dict[str, Any]) -> None:
    sides = f"{result['by']} {one_line(result['before'], 40)} to {one_line(result['after'], 40)}"
    if not result["tasks"]:
        say(f"From {sides}: no task ran on both.")
        _print_residual(result["residual"])
        return
    say(f"From {sides}: {result['fixes']:,} fixed, {result['regressions']:,} regressed ({result['reading']}).")
    unshared = f"; {result['unshared_tasks']:,} more ran on one only" if result["unshared_tasks"] else ""
    say(
        f"Success went from {percent(result['success_before'])} to {percent(result['success_after'])} "
        f"(z = {result['z']:.1f}) on {counted(result['tasks'], 'task')} that ran on both{unshared}."
    )
    if result["noise"] is None:
        say("No task was rerun, so noise is unknown and every change counts.")
    else:
        within = counted(result["within_noise"], "task")
        say(f"Reruns disagree {percent(result['noise'])} of the time; {within} moved within that noise.")
    titles = {
        "fixed": "Fixed",
        "regressed": "Regressed",
        "interference": f"Interference, outside {one_line(', '.join(result['targets']))}",
        "unconfirmed": "Switched within the noise (rerun these to be sure)",
    }
    for name, title in titles.items():
        if tasks := result[name]:
            say(f"\n{title}:")
            for task in tasks[:_NAMED_TASKS]:
                say(f"  {one_line(task, 200)}")
            if len(tasks) > _NAMED_TASKS:
                say(f"  and {len(tasks) - _NAMED_TASKS:,} more (--json lists all)")
    _print_residual(result["residual"])


def _print_residual(rows: list[dict[str, Any]]) -> None:
    if rows:
        say()
        names = ("failures", "failures_before", "tasks", "pattern_id")
        print_table(
            ("Still failing", "Before", "Tasks", "Pattern", "Template"),
            (
                (*map(row.get, names), one_line(row["template"]) if row["pattern_id"] else "(no error text)")
                for row in rows
            ),
        )


def _print_factors(result: dict[str, Any]) -> None:
    cells = ((*map(one_line, cell["levels"]), percent(cell["success"])) for cell in result["cells"])
    print_table((*result["factors"], "Success"), cells)
    say()
    print_table(
        ("Term", "Contrast", "Effect", "Low", "High", "Clear"),
        (
            (
                row["term"],
                one_line(row["contrast"], 200),
                *(f"{row[name]:+.1%}" for name in ("effect", "low", "high")),
                "yes" if row["clear"] else "no",
            )
            for row in result["effects"]
        ),
    )
    if result["paired_tasks"]:
        say(f"\nCompared within the {counted(result['paired_tasks'], 'task')} that ran in every cell.")
    else:
        say("\nFew tasks ran in every cell, so runs are pooled: a cell with easier tasks looks better.")
