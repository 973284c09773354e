"""Faust as its tutorial has it: an agent that takes one event at a time, and a Table that counts by key."""

import sys
from typing import Any

import faust

from benchmarks.peers.decoding import run_fields
from strop_streams.settings import Settings

settings = Settings.from_environment()
app = faust.App(
    settings.topic_prefix,
    broker=f"kafka://{settings.kafka}",
    store="memory://",
    datadir=str(settings.home),
    web_enabled=False,
    topic_partitions=settings.partitions,
)
events = app.topic(settings.events_topic, key_serializer="raw", value_serializer="raw")
counts = app.Table("counts", default=int)


@app.agent(events)
async def count(stream: Any) -> None:
    async for value in stream:
        if run := run_fields(value):
            counts[run["agent"]] += 1


if __name__ == "__main__":
    sys.argv[1:] = ["worker"]
    app.main()
