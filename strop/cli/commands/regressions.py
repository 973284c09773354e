"""`strop regressions`."""

from typing import TYPE_CHECKING, Annotated

import typer

from strop.cli.calling import call, call_all, print_decisions
from strop.cli.commands import AgentFilter, AgentName, AsJson, Note, refuse_early_options
from strop.cli.terminal import print_json, say
from strop.formats import dollars, duration, one_line, percent
from strop_schemas.shell import command_line

if TYPE_CHECKING:
    from strop.app.regressions import Factor, Regression

app = typer.Typer(name="regressions", help="List the agents that got worse, or accept a new level.")


@app.callback(invoke_without_command=True)
def _bare(context: typer.Context, agent: AgentFilter = None, as_json: AsJson = False) -> None:
    refuse_early_options(context, agent, as_json)
    if context.invoked_subcommand is None:
        list_open(agent, as_json)


@app.command("list")
def list_open(agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """List open regressions, the worst first, with what came with each."""
    from strop.app.regressions import list_regressions

    found = call_all(list_regressions, agent=agent)
    if as_json:
        print_json(found)
    else:
        say("\n\n".join(map(_described, found)) or "No open regressions.")


@app.command()
def accept(
    measure: Annotated[str | None, typer.Argument(help="Such as success or cost_usd. By default, all.")] = None,
    agent: AgentName = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Make an agent's present level its usual one."""
    from strop.app.regressions import accept_regression

    print_decisions(call(accept_regression, agent=agent, measure=measure, note=note), as_json)


def _described(it: "Regression") -> str:
    shown = {"success": percent, "cost_usd": dollars, "duration_ms": duration}.get(it.measure, "{:.2f}".format)
    lines = [
        f"{one_line(it.agent)}: {one_line(it.summary, 400)}",
        f"  Lately {shown(it.current)}, where {shown(it.expected)} is usual on the same tasks.",
        *(f"  {_factor(factor)}" for factor in it.factors),
        f"  Why: strop explain {it.decision_id}",
        f"  If it is meant: {command_line('strop', 'regressions', 'accept', it.measure, '--agent', it.agent)}",
    ]
    return "\n".join(lines)


def _factor(it: "Factor") -> str:
    name = f"{it.key}={it.value}" if it.kind == "context" else f"{it.kind} {it.template or it.value}"
    if it.is_concentrated:
        return f"Mostly in {one_line(name)}, which has {it.share_since:.0%} of the runs."
    shares = f"{it.share_before:.0%} of the runs before, {it.share_since:.0%} of the first {it.runs_since:,} since."
    return f"With {one_line(name)}: {shares}"
