"""`strop export`."""

import sys

import typer

app = typer.Typer()


@app.command()
def export() -> None:
    """Write the events and decisions as JSON Lines, for `replay --verify` and `ingest --operator` to read."""
    from contextlib import closing

    from strop_streams.audit.opening import open_log
    from strop_streams.export import export_lines
    from strop_streams.settings import Settings

    with closing(open_log(Settings.from_environment())) as log:
        sys.stdout.buffer.writelines(export_lines(log))
