"""`strop recommend`."""

from typing import Annotated, Any

import typer

from strop.cli.commands import AgentName, AsJson
from strop.cli.terminal import print_json, say
from strop.formats import one_line
from strop.lookup import the_agent
from strop.stores import current_store

app = typer.Typer()

_WIDTH = 80


@app.command()
def recommend(
    context: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="The run's context.")] = None,
    agent: AgentName = None,
    slot: Annotated[str, typer.Option(help="Which of the agent's slots.")] = "default",
    as_json: AsJson = False,
) -> None:
    """Name the strategy that does best on ordinary traffic. That is overall, or in a context."""
    import msgspec

    from strop.client.recommendations import context_of, recommendation_of
    from strop_schemas.recommendations import Advice

    given = context_of(context or ())
    with current_store(agent) as store:
        name = the_agent(store, agent)

        def rows(view: str, order: str) -> list[dict[str, Any]]:
            query = f"SELECT * FROM {view} WHERE agent = {{agent:String}} AND slot = {{slot:String}} ORDER BY {order}"
            found = store.query(query, agent=name, slot=slot)
            return [it for it in found if not it["context_key"] or given.get(it["context_key"]) == it["context_value"]]

        advice = msgspec.convert({"slot": slot, "choices": rows("recommendations", "priority")}, Advice)
        rankings = rows("rankings", "context_key, rank, runs DESC, strategy")
        opportunities = rows("opportunities", "context_key = '', gain DESC")
    answer = msgspec.structs.asdict(recommendation_of(advice, given))
    answer |= {"rankings": rankings, "opportunities": opportunities}
    (print_json if as_json else _print)(answer)


def _print(answer: dict[str, Any]) -> None:
    from strop.overview.status_screen import ranking_basis, ranking_lines

    if answer["strategy"]:
        say(f"Use {one_line(answer['strategy'], 256)}{_where(answer)}.")
        lead = f"It led {one_line(answer['baseline'])} by {100 * answer['gain']:.0f} points of success"
        say(f"{lead}, on runs that were not randomised.")
        ranked = [row["strategy"] for row in answer["rankings"] if row["context_key"] == (answer["context_key"] or "")]
        if ranked and ranked[0] != answer["strategy"]:
            say(f"{one_line(ranked[0])} ranks higher, but only lately or slightly, or an experiment set it aside.")
    elif answer["rankings"]:
        say("No strategy is clearly ahead yet.")
    else:
        say('Nothing to rank: that needs runs that name a "strategy" and no "experiment".')
    for key in dict.fromkeys(row["context_key"] for row in answer["rankings"]):
        rows = [row for row in answer["rankings"] if row["context_key"] == key]
        say(f"\nRanking{_where(rows[0])}: {ranking_basis(rows)}")
        for line in ranking_lines(rows, _WIDTH):
            say(line)
    for opportunity in answer["opportunities"][:1]:
        say(f"\n{one_line(opportunity['summary'], 300)}. To test that:\n  {opportunity['command']}")


def _where(row: dict[str, Any]) -> str:
    return f" where {one_line(row['context_key'])} is {one_line(row['context_value'])}" if row["context_key"] else ""
