"""Checks that a store is reachable, safely set up and keeping up."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from strop_schemas.errors import StropError
from strop_streams.embedded.log import LOG_VERSION
from strop_streams.embedded.store import EmbeddedStore
from strop_streams.kafka.store import KafkaStore
from strop_streams.log import backlog
from strop_streams.store import Store

_OLDEST_CLICKHOUSE = (26, 8)
_LOW_DISK_BYTES = 2**30
_LAG_EVENTS = 1_000_000


@dataclass(frozen=True)
class Diagnosis:
    name: str
    passed: bool
    finding: str


def examine(store: Store) -> Iterator[Diagnosis]:
    yield _run("clickhouse", lambda: _clickhouse(store))
    yield (log := _run("log", lambda: _log(store)))
    if not log.passed:
        return
    if isinstance(store, KafkaStore):
        yield _run("topics", lambda: _topics(store))
        yield _run("keys", lambda: _keys(store))
        yield _run("workers", lambda: _workers(store))
    if isinstance(store, EmbeddedStore):
        yield _run("disk", lambda: _disk(store))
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
    from strop_streams.kafka.topics import history_is_gone

    if unsafe := store.log.unsafe_settings():
        raise StropError("; ".join(unsafe))
    if any(store.log.starts().values()):
        raise history_is_gone(store.log.events_topic)
    return f"{store.log.partitions} partitions, unlimited retention, no compaction, whole history"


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
    return f"{free // 2**30:,} GB free"


def _lag(store: Store) -> str:
    lag = backlog(store.log.learned(), store.log.ends())
    if lag > _LAG_EVENTS:
        raise StropError(f"{lag:,} events are not learned yet")
    return f"{lag:,} events are not learned yet"
