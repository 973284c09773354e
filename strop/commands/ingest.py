"""`strop ingest`."""

import gzip
from pathlib import Path
from typing import Annotated, BinaryIO, cast

import typer

from strop.formats import counted
from strop.terminal import progress, say, warn

app = typer.Typer()


@app.command()
def ingest(
    files: Annotated[list[Path], typer.Argument(help="JSON Lines, gzipped or not.")],
    agent: Annotated[str | None, typer.Option(help="The agent of rows that name none.")] = None,
    operator: Annotated[bool, typer.Option("--operator", help="Accept operator events too.")] = False,
    wait: Annotated[bool, typer.Option(help="Return only when the events are learned and queryable.")] = True,
) -> None:
    """Add the events in files to the log, and learn from them."""
    from strop.importers.json_lines import read_json_lines
    from strop_schemas.events import Event
    from strop_schemas.events.rejection import Rejection
    from strop_streams.store import open_store

    read = added = 0
    causes, steering = [], []
    with open_store() as store:
        for path in files:
            with path.open("rb") as raw, progress(path.name, path.stat().st_size) as advance:
                file = cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if path.suffix == ".gz" else raw
                for events in read_json_lines(file, path.name, agent, operator):
                    others = [event for event in events if isinstance(event, Event)]
                    causes += [f"{it.origin}: {it.cause}" for it in others if isinstance(it, Rejection)]
                    steering += [event.event_id for event in others if event.operator_only]
                    read += len(events)
                    added += len(store.append_new(events))
                    advance(raw.tell())
        if wait:
            if store.settings.kafka:
                warn("Waiting for the workers to learn the events (--no-wait skips this).")
            store.learn()
            causes += [row["cause"] for row in store.refusals(steering)]
    say(f"Read {counted(read, 'event')}: {added:,} new, {len(causes):,} rejected.")
    for cause in causes[:10]:
        warn(cause)
    if causes:
        raise typer.Exit(1)
