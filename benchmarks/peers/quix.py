"""Quix Streams, with its defaults and a batching sink, as its manual advises for databases.

fold:       a deserializer, then Strop's own admission, fold and commit sequence in the sink
batch-fold: the same with no deserializer, because the sink borrows Strop's batch decoder too
count:      a deserializer, and a count for each key in Quix's state store; no learning and no sink
"""

import sys
from typing import Any

from quixstreams import Application
from quixstreams.models.serializers import Deserializer
from quixstreams.sinks import BatchingSink

from benchmarks.peers.decoding import run_fields
from strop_schemas.json_codec import parse_fields
from strop_streams.settings import Settings

# So that the sink's batches, and the memory for them, are the size of a Strop worker's largest.
_COMMIT_EVERY = 100_000


class _Fields(Deserializer):
    def __call__(self, value: bytes, ctx: Any) -> Any:
        return run_fields(value) or {}


class _Events(Deserializer):
    def __call__(self, value: bytes, ctx: Any) -> Any:
        if fields := run_fields(value):
            return parse_fields(fields)
        from strop_streams.kafka.wire import decode_values

        return decode_values([value])[0]


class _FoldSink(BatchingSink):
    def __init__(self, settings: Settings, is_decoded: bool) -> None:
        from strop_streams.kafka.store import KafkaStore
        from strop_streams.pipeline import Pipeline

        super().__init__()
        self._store, self._is_decoded = KafkaStore(settings), is_decoded
        with self._store.database() as database:
            self.pipeline = Pipeline(self._store.log, database, lambda _: None, settings.state_memory_mb)
        self._admissions = {it: self._store.log.admission(it) for it in range(self._store.log.partitions)}

    def write(self, batch: Any) -> None:
        from strop_streams.kafka.wire import decode_values

        items = list(batch)
        values = [item.value for item in items]
        decoded = values if self._is_decoded else decode_values(values)
        self.pipeline.resume(batch.partition)
        self.pipeline.fold(self._admissions[batch.partition].admit(items, decoded, items[-1].offset + 1)[0])
        self.pipeline.commit()

    def flush(self) -> None:
        super().flush()
        self.pipeline.flush()


def _count(_: Any, state: Any) -> None:
    state.set("runs", state.get("runs", 0) + 1)


def main(mode: str) -> None:
    settings = Settings.from_environment()
    app = Application(
        settings.kafka,
        consumer_group=settings.topic_prefix,
        auto_offset_reset="earliest",
        commit_every=_COMMIT_EVERY,
        state_dir=settings.home,
        loglevel="WARNING",
    )
    deserializer = {"fold": _Events(), "batch-fold": "bytes", "count": _Fields()}[mode]
    stream = app.dataframe(app.topic(settings.events_topic, value_deserializer=deserializer))
    if mode == "count":
        stream.update(_count, stateful=True)
        app.run()
    else:
        from strop.cli.main import tune_collector

        tune_collector()
        stream.sink(sink := _FoldSink(settings, is_decoded=mode == "fold"))
        app.run()
        sink.pipeline.checkpoint()


if __name__ == "__main__":
    main(sys.argv[1])
