"""Makes a Kafka store's tables and snapshots again, beside the working ones, and then swaps them in."""

from contextlib import closing
from functools import partial

from clickhouse_connect.driver.binding import quote_identifier

from strop_schemas.errors import StropError
from strop_streams.base_store import OnProgress
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import migrate, table_names
from strop_streams.kafka.continuity import LostRecords, require_continuity
from strop_streams.kafka.log import KafkaLog
from strop_streams.log import Positions, backlog
from strop_streams.pipeline import Pipeline
from strop_streams.settings import Settings
from strop_streams.shards import Shard, in_processes, shards_for


def rebuild_on_kafka(log: KafkaLog, database: Database, settings: Settings, on_progress: OnProgress | None) -> None:
    """Queries work throughout, and a failure leaves the working tables as they were."""
    log.require_first_key()
    _require_no_workers(log)
    log.require_whole_history()
    log.pin_redaction()
    forwarded = _forwarded(log, database)
    name = f"{database.name}_rebuild"
    drop = f"DROP DATABASE IF EXISTS {quote_identifier(name)} SYNC SETTINGS max_table_size_to_drop = 0"
    database.execute(drop)
    try:
        with closing(database.beside(name)) as fresh:
            migrate(fresh)
        ends = log.ends()
        shards = shards_for(backlog(log.starts(), ends))
        fold = partial(_fold_shard, settings, name, ends, forwarded)
        if len(shards) > 1:
            in_processes(fold, shards)
        else:
            fold(shards[0], on_progress)
        _require_no_workers(log)
        _swap_in(database, name)
    finally:
        database.execute(drop)


def _require_no_workers(log: KafkaLog) -> None:
    """A worker would go on from its memory, and write snapshots that vouch for rows in the old tables."""
    if count := log.worker_count():
        raise StropError(
            f"stop the workers before a rebuild: Kafka still counts {count} (a killed one, for ten seconds more)"
        )


def _forwarded(log: KafkaLog, database: Database) -> Positions:
    """How far workers have sent records on to their home partitions. Unknown if the topic has lost some since."""
    try:
        require_continuity(log, database)
    except LostRecords:
        return {}
    except StropError:
        pass  # The tables may be in any state.
    return log.learned()


def _fold_shard(
    settings: Settings,
    name: str,
    ends: Positions,
    forwarded: Positions,
    shard: Shard,
    on_progress: OnProgress | None = None,
) -> None:
    own = {number: end for number, end in ends.items() if number % shard.of == shard.number}
    with closing(KafkaLog(settings)) as log, closing(Database.server(settings).beside(name)) as database:
        pipeline = Pipeline(log, database, lambda _: None, settings.state_memory_mb)
        _fold(log, pipeline, own, forwarded, on_progress)


def _fold(
    log: KafkaLog, pipeline: Pipeline, ends: Positions, forwarded: Positions, on_progress: OnProgress | None
) -> None:
    partitions = {number: pipeline.resume(number) for number in ends}
    admissions = {number: log.admission(number, it.reader_state) for number, it in partitions.items()}
    folded = {number: it.offset for number, it in partitions.items()}
    for number, records, end in log.records(dict(folded), ends):
        batch, misplaced = admissions[number].admit(records, admissions[number].decode(records), end)
        # Those that no worker has got to. The snapshot will lie past them.
        if misplaced and end > forwarded.get(number, 0):
            log.forward(misplaced)
        if not pipeline.fold(batch):
            raise StropError("a snapshot was damaged during the rebuild: run it again")
        pipeline.partitions[number].reader_state, folded[number] = admissions[number].state(), end
        pipeline.commit()
        if on_progress:
            on_progress(backlog(folded, ends))
    pipeline.checkpoint()


def _swap_in(database: Database, fresh: str) -> None:
    """The new rows hold all that the old snapshots vouch for. So snapshots go last, and a crash between is harmless."""
    for table in sorted(set(table_names()) - {"schema_history"}, key=lambda name: name == "snapshot_rows"):
        new = f"{quote_identifier(fresh)}.{table}"
        is_there = database.query(f"EXISTS TABLE {table}")[0]["result"]
        database.execute(f"EXCHANGE TABLES {new} AND {table}" if is_there else f"RENAME TABLE {new} TO {table}")
    # So that the views are made again too.
    database.execute("DROP TABLE IF EXISTS schema_history SYNC")
    migrate(database)
