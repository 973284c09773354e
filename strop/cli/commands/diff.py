"""`strop diff`."""

from typing import Annotated

import typer

from strop.cli.commands import AgentFilter, AsJson
from strop.cli.local_store import ExportFile, replayed
from strop.cli.output.replay import print_changes, print_replayed
from strop_schemas.audit import MOMENTS

app = typer.Typer()


@app.command()
def diff(
    start: Annotated[str, typer.Argument(metavar="FROM", help=f"One of: {MOMENTS}.")],
    end: Annotated[str, typer.Argument(metavar="TO", help="Likewise.")],
    export: ExportFile = None,
    agent: AgentFilter = None,
    as_json: AsJson = False,
) -> None:
    """List what changed between two moments. That covers strategies, lessons, quarantines and policy."""
    from strop.app.audit import diff_states

    print_replayed(replayed(diff_states, export, since=start, until=end, agent=agent), print_changes, as_json)
