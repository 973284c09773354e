"""`strop export`."""

import sys

import typer

from strop.cli.calling import connected
from strop.cli.commands import AgentFilter
from strop.cli.local_store import auditors_log
from strop.cli.terminal import until_output_closes

app = typer.Typer()


@app.command()
def export(agent: AgentFilter = None) -> None:
    """Write the events and decisions as JSON Lines. `replay --verify` and `ingest --operator` read them."""
    from strop.app.audit import export_log

    with auditors_log() as log, until_output_closes():
        if log:
            from strop_streams.export import export_lines

            sys.stdout.buffer.writelines(export_lines(log, agent.__eq__ if agent else None))
        else:
            with connected() as connection:
                sys.stdout.buffer.writelines(connection.call(export_log, agent=agent))
