"""Checks that a store is reachable, safely set up, whole and keeping up."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from strop_schemas.errors import StropError
from strop_streams.audit.tables import compare_tables
from strop_streams.base_store import Store
from strop_streams.embedded.log import LOG_VERSION
from strop_streams.kafka.store import KafkaStore

_OLDEST_CLICKHOUSE = (26, 3)
_LOW_DISK_BYTES = 2**30
_LAG_EVENTS = 1_000_000


@dataclass(frozen=True)
class Diagnosis:
    name: str
    passed: bool
    finding: str


def examine(store: Store) -> Iterator[Diagnosis]:
    yield (clickhouse := _run("clickhouse", lambda: _clickhouse(store)))
    yield (log := _run("log", lambda: _log(store)))
    if not log.passed:
        return
    if isinstance(store, KafkaStore):
        yield _run("topics", lambda: _topics(store))
        yield _run("replicas", lambda: _replicas(store))
        yield _run("keys", lambda: _keys(store))
        yield _run("workers", lambda: _workers(store))
    else:
        yield _run("disk", lambda: _disk(store))
    if clickhouse.passed:
        yield _run("tables", lambda: _tables(store))
    yield _run("lag", lambda: _lag(store))


def _run(name: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(name, True, check())
    except StropError as error:
        return Diagnosis(name, False, str(error))


def _clickhouse(store: Store) -> str:
    with store.database() as database:
        (row,) = database.query("SELECT version() AS server, max(version) AS tables FROM schema_history")
    if tuple(map(int, row["server"].split(".")[:2])) < _OLDEST_CLICKHOUSE:
        raise StropError(f"ClickHouse {row['server']} is older than {'.'.join(map(str, _OLDEST_CLICKHOUSE))}")
    return f"ClickHouse {row['server']} at {database.address}, tables of version {row['tables']}"


def _log(store: Store) -> str:
    where = f"Kafka at {store.settings.kafka}" if store.settings.kafka else f"SQLite, format {LOG_VERSION}"
    return f"{where}, {sum(store.log.ends().values()):,} records"


def _topics(store: KafkaStore) -> str:
    store.log.require_unlimited_retention()
    store.log.require_whole_history()
    return f"{store.log.partitions} partitions, unlimited retention, no compaction, whole history"


def _replicas(store: KafkaStore) -> str:
    from strop_streams.kafka.topics import describe_durability

    transport = store.log.transport
    findings = [transport.ask(partial(describe_durability, transport.admin, it)) for it in store.log.topic_names]
    return "; ".join(dict.fromkeys(findings))


def _keys(store: KafkaStore) -> str:
    from strop_streams.kafka.keys import current_keyring
    from strop_streams.kafka.signing import Signer

    current = {public: key for public, key in current_keyring(store).keys.items() if not key.retired}
    if not store.settings.operator_key:
        return f"{len(current)} in use; this environment holds none, so it can only report"
    if not (key := current.get(Signer(store.settings.operator_key, store.log.events_topic).public_key)):
        raise StropError("STROP_OPERATOR_KEY is not a current operator's key, so what it signs would be rejected")
    return f"{len(current)} in use; this environment signs as {key.name!r}"


def _workers(store: KafkaStore) -> str:
    if not (count := store.log.worker_count()):
        raise StropError("none is running: start `strop worker`")
    return f"{count} running"


def _disk(store: Store) -> str:
    free = shutil.disk_usage(store.settings.home).free
    if free < _LOW_DISK_BYTES:
        raise StropError(f"only {free // 2**20} MB are free under {store.settings.home}")
    store.log.check_writable()
    return f"{free // 2**30:,} GB free"


def _tables(store: Store) -> str:
    if isinstance(store, KafkaStore):
        from strop_streams.kafka.continuity import require_continuity

        with store.database() as database:
            require_continuity(store.log, database)
    if (findings := compare_tables(store)) is None:
        return "they are being made again, and cannot be compared yet"
    if findings:
        raise StropError(findings[0].text + f" ({len(findings) - 1} more like it)" * (len(findings) > 1))
    return "they agree with the log"


def _lag(store: Store) -> str:
    lag = store.lag()
    if lag > _LAG_EVENTS:
        raise StropError(f"{lag:,} events are not learned yet")
    return f"{lag:,} events are not learned yet"
