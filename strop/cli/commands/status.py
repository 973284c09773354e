"""`strop status`."""

from typing import Annotated

import typer

from strop.cli.calling import connected
from strop.cli.commands import AgentFilter, AsJson
from strop.cli.terminal import print_json

app = typer.Typer()


@app.command()
def status(
    agent: AgentFilter = None,
    everything: Annotated[bool, typer.Option("--all", help="List every agent, not one screen's worth.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how the agents are doing, and what needs a person."""
    from strop.app import agents, attention, experiments, recommendations
    from strop.app.status import get_status
    from strop.cli.output.status import print_status

    with connected() as connection:
        found = connection.call(get_status, agent=agent)
        if everything:
            found.agents = connection.call_all(agents.list_agents, agent=agent)
            found.attention = connection.call_all(attention.list_attention, agent=agent)
            found.experiments = connection.call_all(experiments.list_experiments, agent=agent, live=True)
            found.opportunities = connection.call_all(recommendations.list_opportunities, agent=agent)
    print_json(found) if as_json else print_status(found, everything)
