"""`strop convergence` and `strop compare`."""

from typing import Annotated, Literal

import typer

from strop.cli.calling import call, call_all
from strop.cli.commands import AgentFilter, AgentName, AsJson
from strop.cli.terminal import print_json
from strop_schemas.errors import StropError

app = typer.Typer()

By = Literal["revision", "strategy"]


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
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if B regressed beyond chance.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show which tasks a revision or strategy fixed and broke. It tests whether that is beyond chance."""
    from strop.app.factors import cross_factors
    from strop.app.revisions import compare_sides
    from strop.cli.output.revisions import print_comparison, print_factors

    if factors:
        if by or target or check:
            raise StropError("--factors goes with none of --by, --target and --check")
        (print_json if as_json else print_factors)(call(cross_factors, first=before, second=after, agent=agent))
        return
    result = call(compare_sides, before=before, after=after, agent=agent, by=by, targets=target)
    if as_json:
        print_json(result)
    else:
        print_comparison(result, check)
    if check and result.failed_check:
        raise typer.Exit(1)


@app.command()
def convergence(
    agent: AgentFilter = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="The most revisions to list for an agent.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Show whether revisions still fix more than they break. It also says when to stop."""
    from strop.app.revisions import list_convergence
    from strop.cli.output.revisions import print_loops

    (print_json if as_json else print_loops)(call_all(list_convergence, agent=agent, revisions=limit))
