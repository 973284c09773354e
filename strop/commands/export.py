"""`strop export`."""

import sys

import typer

app = typer.Typer()


@app.command()
def export() -> None:
    """Write the events and decisions as JSON Lines, which `ingest --operator` reads back."""
    from strop_streams.export import export_lines
    from strop_streams.store import open_store

    with open_store() as store:
        sys.stdout.buffer.writelines(export_lines(store.log))
