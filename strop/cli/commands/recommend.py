"""`strop recommend`."""

from typing import TYPE_CHECKING, Annotated

import typer

from strop.cli.calling import call
from strop.cli.commands import AgentName, AsJson
from strop.cli.output.rankings import frontier, ranking_basis, ranking_lines
from strop.cli.terminal import print_json, say
from strop.formats import one_line
from strop_schemas.contexts import context_of

if TYPE_CHECKING:
    from strop.app.recommendations import Ranked, Recommendation

app = typer.Typer()

_WIDTH = 100


@app.command()
def recommend(
    context: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="The run's context.")] = None,
    agent: AgentName = None,
    slot: Annotated[str, typer.Option(help="Which of the agent's slots.")] = "default",
    as_json: AsJson = False,
) -> None:
    """Name the strategy that does best on ordinary traffic. That is overall, or in a context."""
    from strop.app.recommendations import get_recommendation

    answer = call(get_recommendation, agent=agent, slot=slot, context=context_of(context or ()))
    (print_json if as_json else _print)(answer)


def _print(answer: "Recommendation") -> None:
    if answer.strategy:
        say(f"Use {one_line(answer.strategy, 256)}{_where(answer)}.")
        _print_lead(
            answer, {row.strategy: row for row in answer.rankings if row.context_key == (answer.context_key or "")}
        )
    elif answer.rankings:
        say("No strategy is clearly ahead yet.")
    else:
        say('Nothing to rank: that needs runs that name a "strategy" and no "experiment".')
    for key in dict.fromkeys(row.context_key for row in answer.rankings):
        rows = [row for row in answer.rankings if row.context_key == key]
        say(f"\nRanking{_where(rows[0])}: {ranking_basis(rows)}")
        for line in (*ranking_lines(rows, _WIDTH), *frontier(rows)):
            say(line)
    for opportunity in answer.opportunities[:1]:
        say(f"\n{one_line(opportunity.summary, 300)}. To test that:\n  {opportunity.command}")


def _print_lead(answer: "Recommendation", rows: dict[str, "Ranked"]) -> None:
    own, other = rows.get(answer.strategy or ""), rows.get(answer.baseline or "")
    if own and other and answer.gain is not None:
        lead = f"It {'leads' if answer.gain > 0 else 'now trails'} {one_line(other.strategy)}"
        price = f", at {own.cost_usd / other.cost_usd:,.2f} times the cost" if own.cost_usd and other.cost_usd else ""
        say(f"{lead} by {100 * abs(answer.gain):.1f} points of success{price}, on runs that were not randomised.")
    if (first := next(iter(rows), answer.strategy)) != answer.strategy:
        say(f"{one_line(first or '')} ranks higher, but only lately or slightly, or an experiment set it aside.")


def _where(row: "Recommendation | Ranked") -> str:
    return f" where {one_line(row.context_key)} is {one_line(row.context_value or '')}" if row.context_key else ""
