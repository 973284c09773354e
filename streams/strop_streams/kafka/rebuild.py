"""Makes a Kafka store's tables and snapshots again from the two topics."""

from collections.abc import Sequence
from contextlib import closing

from strop_schemas.errors import StropError
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import drop_tables, migrate
from strop_streams.kafka.admission import Admission, Outgoing, Record
from strop_streams.kafka.log import KafkaLog
from strop_streams.kafka.topics import history_is_gone
from strop_streams.kafka.wire import Decoded
from strop_streams.log import Batch, Positions, backlog
from strop_streams.pipeline import Pipeline
from strop_streams.settings import Settings
from strop_streams.store import OnProgress


class _Forwarding(Admission):
    """Sends home the strays that no worker has got to. The snapshot will lie past them."""

    def __init__(self, log: KafkaLog, partition: int, first_key: str, learned: int) -> None:
        super().__init__(log.events_topic, partition, log.partitions, first_key.lower())
        self._log, self._learned = log, learned

    def admit(self, records: Sequence[Record], decoded: Sequence[Decoded], end: int) -> tuple[Batch, list[Outgoing]]:
        batch, strays = super().admit(records, decoded, end)
        if strays and end > self._learned:
            self._log.forward(strays)
        return batch, strays


def rebuild_on_kafka(log: KafkaLog, settings: Settings, on_progress: OnProgress) -> None:
    """Refuses beside a worker, which would go on from its memory and write snapshots that vouch for deleted rows."""
    log.require_first_key()
    if count := log.worker_count():
        raise StropError(
            f"stop the workers before a rebuild: Kafka still counts {count} (a killed one, for ten seconds more)"
        )
    if any(log.starts().values()):
        raise history_is_gone(log.events_topic)
    with closing(Database.server(settings)) as database:
        drop_tables(database)
        migrate(database)
        _fold_all(log, database, settings, on_progress)


def _fold_all(log: KafkaLog, database: Database, settings: Settings, on_progress: OnProgress) -> None:
    ends, learned = log.ends(), log.learned()
    admissions = {it: _Forwarding(log, it, settings.operator_public_key or "", learned.get(it, 0)) for it in ends}
    pipeline = Pipeline(log, database, lambda _: None, settings.state_memory_mb)
    folded: Positions = {}
    for batch in log.read_admitted(admissions, {}, ends):
        partition = pipeline.resume(batch.partition)
        if partition.offset != folded.get(batch.partition, 0) or not pipeline.fold(batch):
            raise StropError("the snapshots changed during the rebuild: stop every worker, and run it again")
        partition.reader_state = admissions[batch.partition].state()
        folded[batch.partition] = batch.end
        pipeline.commit()
        on_progress(backlog(folded, ends))
    pipeline.checkpoint()
