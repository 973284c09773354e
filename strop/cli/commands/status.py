"""`strop status`."""

import typer

from strop.cli.commands import AgentFilter, AsJson
from strop.cli.terminal import print_json
from strop.stores import current_store

app = typer.Typer()


@app.command()
def status(agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """Show how the agents are doing, and what needs a person."""
    from strop.overview.status import read_status
    from strop.overview.status_screen import print_status

    with current_store(agent) as store:
        found = read_status(store, agent)
    (print_json if as_json else print_status)(found)
