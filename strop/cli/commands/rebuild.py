"""`strop rebuild`."""

import typer

from strop.cli.commands import AsJson
from strop.cli.local_store import existing_settings
from strop.cli.terminal import print_json, progress, say
from strop.formats import counted

app = typer.Typer()


@app.command()
def rebuild(as_json: AsJson = False) -> None:
    """Make the tables and snapshots again from the log. The present ones stay until the new are whole.

    On Kafka, stop the workers first. The embedded store may stay in use.
    """
    from strop.app.audit import rebuild_tables
    from strop_streams.store import open_store

    with (
        open_store(existing_settings()) as store,
        progress("Rebuilding", total := sum(store.log.ends().values())) as advance,
    ):
        counts = rebuild_tables(store, lambda left: advance(total - left))
    if as_json:
        print_json(counts)
    else:
        say(f"Rebuilt: {counted(counts['runs'], 'run')} and {counted(counts['decisions'], 'decision')}.")
