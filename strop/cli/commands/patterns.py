"""`strop patterns`."""

from typing import Annotated, Literal

import typer

from strop.cli.calling import call, connected
from strop.cli.commands import AgentFilter, AsJson
from strop.cli.terminal import print_json, warn_of_more

app = typer.Typer()


Ranking = Literal["count", "cost", "time", "tokens"]
_ORDERS = {"count": "-count", "cost": "-cost_usd", "time": "-duration_ms", "tokens": "-tokens"}


@app.command()
def patterns(
    pattern_id: Annotated[str | None, typer.Argument(help="Show this pattern in detail. Its start will do.")] = None,
    agent: AgentFilter = None,
    category: Annotated[str | None, typer.Option(help="Only this category, such as timeout.")] = None,
    cause: Annotated[str | None, typer.Option(help="Only this root cause, such as environment.")] = None,
    by: Annotated[Ranking, typer.Option(help="Rank by how often they occur, or what they cost.")] = "count",
    everything: Annotated[bool, typer.Option("--all", help="Also those below the policy's thresholds.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most patterns to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show what keeps failing, what it costs, and why."""
    from strop.app.patterns import get_pattern, list_patterns, list_unexplained_failures
    from strop.cli.output.patterns import print_list, print_pattern

    if pattern_id is not None:
        (print_json if as_json else print_pattern)(call(get_pattern, pattern_id=pattern_id, agent=agent))
        return
    asked = {"agent": agent, "category": category or None, "cause": cause or None, "everything": everything}
    with connected() as connection:
        page = connection.call_up_to(list_patterns, limit, **asked, order=_ORDERS[by])
        is_narrowed = as_json or category or cause
        unexplained = [] if is_narrowed else connection.call_all(list_unexplained_failures, agent=agent)
    if as_json:
        print_json(page.items)
    else:
        print_list(page.items, unexplained)
    warn_of_more(page.total - len(page.items), "patterns")
