"""Quix Streams, only decoding each event and counting by key in its state store. `avro` or `json` names the format."""

import sys
from typing import Any

from quixstreams import Application
from quixstreams.models.serializers import Deserializer

from benchmarks.peers.decoding import run_fields
from strop_streams.settings import Settings

# It keeps its state in memory between commits, so rare commits are its best case.
_COMMIT_EVERY = 100_000


class _Avro(Deserializer):
    def __call__(self, value: bytes, ctx: Any) -> Any:
        return run_fields(value) or {}


def _count(_: Any, state: Any) -> None:
    state.set("runs", state.get("runs", 0) + 1)


def main(wire_format: str) -> None:
    settings = Settings.from_environment()
    app = Application(
        settings.kafka,
        consumer_group=settings.topic_prefix,
        auto_offset_reset="earliest",
        commit_every=_COMMIT_EVERY,
        state_dir=settings.home,
        loglevel="WARNING",
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
    )
    topic = app.topic(settings.events_topic, value_deserializer=_Avro() if wire_format == "avro" else "json")
    app.dataframe(topic).update(_count, stateful=True)
    app.run()


if __name__ == "__main__":
    main(sys.argv[1])
