"""`strop export`."""

import sys

import typer

from strop.cli.terminal import until_output_closes
from strop.stores import settings_of_existing_store

app = typer.Typer()


@app.command()
def export() -> None:
    """Write the events and decisions as JSON Lines. `replay --verify` and `ingest --operator` read them."""
    from contextlib import closing

    from strop_streams.audit.opening import open_log
    from strop_streams.export import export_lines

    with closing(open_log(settings_of_existing_store())) as log, until_output_closes():
        sys.stdout.buffer.writelines(export_lines(log))
