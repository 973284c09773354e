"""`strop rebuild`."""

import typer

from strop.cli.commands import AsJson
from strop.cli.terminal import print_json, progress, say
from strop.formats import counted
from strop.stores import settings_of_existing_store

app = typer.Typer()

_COUNTS = "SELECT (SELECT count() FROM runs) AS runs, (SELECT count() FROM decisions) AS decisions"


@app.command()
def rebuild(as_json: AsJson = False) -> None:
    """Make the tables and snapshots again from the two logs. No decision is sent twice.

    On Kafka, stop the workers first. The embedded store may stay in use.
    """
    from strop_streams.embedded.store import EmbeddedStore
    from strop_streams.kafka.store import KafkaStore
    from strop_streams.store import open_store

    with open_store(settings_of_existing_store()) as store:
        with progress("Rebuilding", total := sum(store.log.ends().values())) as advance:
            if isinstance(store, KafkaStore):
                from strop_streams.kafka.rebuild import rebuild_on_kafka

                rebuild_on_kafka(store.log, store.settings, lambda left: advance(total - left))
            elif isinstance(store, EmbeddedStore):
                store.rebuild(lambda left: advance(total - left))
        (counts,) = store.query(_COUNTS)
    if as_json:
        print_json(counts)
    else:
        say(f"Rebuilt: {counted(counts['runs'], 'run')} and {counted(counts['decisions'], 'decision')}.")
