"""`strop status`."""

import typer

from strop.cli.calling import call
from strop.cli.commands import AgentFilter, AsJson
from strop.cli.terminal import print_json

app = typer.Typer()


@app.command()
def status(agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """Show how the agents are doing, and what needs a person."""
    from strop.app.status import get_status
    from strop.cli.status_screen import print_status

    (print_json if as_json else print_status)(call(get_status, agent=agent))
