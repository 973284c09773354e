"""Takes events, and the rows of runs, out of a store once they have been there for so many days."""

import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec

from strop_processors.learner import Report
from strop_schemas.rows.pruned import PrunedRow
from strop_streams.base_store import Store
from strop_streams.checkpoints.loading import RESTORED_PARTITION
from strop_streams.clickhouse.database import Database, Row
from strop_streams.clickhouse.parts import delete_tombstones, drop_rollups, merge_away_old_rows
from strop_streams.clickhouse.projections import Projections
from strop_streams.clickhouse.snapshots import Snapshots
from strop_streams.deletion.sealing import RUN_EVENTS, seal_history
from strop_streams.log import Log, Positions

_PAUSE = timedelta(days=1)
_EXPIRING_EVENTS = (*RUN_EVENTS, "tick")
_EXPIRED = f"""
logged_at < fromUnixTimestamp64Milli({{horizon:Int64}})
AND (log_partition = {RESTORED_PARTITION} OR log_offset < {{cut:Array(UInt64)}}[log_partition + 1])
"""
_CONDITIONS = {
    "run_rows": _EXPIRED,
    "rejection_rows": _EXPIRED,
    "event_rows": f"{_EXPIRED} AND type IN {_EXPIRING_EVENTS}",
}
# In the cells of `get_history`. An interrupted prune may have stored some sums, and deleted only some of their runs.
_SUMS = f"""
SELECT
    agent, min(t.first_place) AS first_place, max(t.last_place) AS last_place,
    toUnixTimestamp64Milli(min(first_time)) AS first_ms, toUnixTimestamp64Milli(max(last_time)) AS last_ms,
    {", ".join(f"sum(t.{it}) AS {it}" for it in ("runs", "passes", "timed", "duration_ms", "priced", "cost_usd"))},
    sum(t.scored) AS scored, sum(t.score) AS score,
    sumMapIf(map(toString(assumeNotNull(pattern_id)), 1), t.passes = 0 AND pattern_id IS NOT NULL) AS failures
FROM run_facts AS t
JOIN (SELECT agent, max(place) AS expired FROM run_rows WHERE {_EXPIRED} GROUP BY agent) AS due USING agent
LEFT JOIN (SELECT agent, max(last_place) AS summed FROM pruned_runs GROUP BY agent) AS done USING agent
WHERE t.first_place > summed AND t.first_place <= expired
GROUP BY
    agent, toDate32(t.first_time),
    t.first_place - t.first_place % least(1024, roundToExp2(1 + intDiv(t.first_place, 128)))
"""


@dataclass
class Pruned:
    before: datetime
    runs: int
    # On Kafka: when the brokers will have freed the bytes.
    gone_by: datetime | None


def prune(store: Store, before: datetime) -> Pruned:
    """Remove what was logged before that time and is learned. If it is interrupted, the next call finishes it."""

    def unless_expired(table: str, row: Row) -> Row | None:
        logged_at = row["logged_at"]
        is_old = (datetime.fromisoformat(logged_at) if isinstance(logged_at, str) else logged_at) < before
        return None if is_old and (table != "event_rows" or row["type"] in _EXPIRING_EVENTS) else row

    before = before.replace(microsecond=before.microsecond // 1000 * 1000)
    horizon_ms = round(before.timestamp() * 1000)
    with store.maintenance():
        store.refresh()
        cut = _first_offsets_from(store.log, horizon_ms)
        where = {"horizon": horizon_ms, "cut": [cut.get(it, 0) for it in range(max(cut) + 1)]}
        counts = {
            table: store.query(f"SELECT count() AS n FROM {table} FINAL WHERE {condition}", **where)[0]["n"]
            for table, condition in _CONDITIONS.items()
        }
        has_old_events = any(offset > store.log.beginning(partition)[0] for partition, offset in cut.items())
        if not (has_old_events or any(counts.values())):
            return Pruned(before, 0, None)
        sums = [(it["agent"], msgspec.convert(it, PrunedRow)) for it in store.query(_SUMS, **where)]
        additions = [(agent, "report_rows", _as_sealed(row)) for agent, row in sums]
        gone_by = seal_history(store, cut, unless_expired, additions=additions, keeps_runs=False)
        with store.database_for_long_writes() as database:
            _insert(database, sums)
            # First too, since a prune that is interrupted after its deletions finds nothing left to do.
            drop_rollups(database)
            for table in filter(counts.get, _CONDITIONS):
                deletion = f"ALTER TABLE {table} DELETE WHERE {_CONDITIONS[table]} SETTINGS mutations_sync = 2"
                database.execute(deletion, **where)
            drop_rollups(database)
            # On Kafka, each agent that a worker loads would cost a pass over its partition's checkpoints.
            if store.log.seals_by_agent:
                Snapshots(database).delete_id_blocks(cut)
            # Merges are ClickHouse's to time, and commands are too short to see one.
            merge_away_old_rows(database, ("report_rows", "snapshot_rows"))
            delete_tombstones(database)
    return Pruned(before, counts["run_rows"], gone_by)


def keep_pruning(store: Store, stop: threading.Event) -> None:
    """Apply STROP_RETENTION_DAYS now and once a day, until told to stop."""
    while not stop.is_set():
        prune(store, datetime.now(UTC) - timedelta(days=store.settings.retention_days))
        stop.wait(_PAUSE.total_seconds())


def _as_sealed(row: PrunedRow) -> Row:
    return {"kind": row.KIND, "key": str(row.first_place), "body": msgspec.json.encode(row).decode()}


def _insert(database: Database, sums: list[tuple[str, PrunedRow]]) -> None:
    rows = Projections()
    for agent, row in sums:
        rows.add_reports(agent, row.last_place, [Report(row.KIND, str(row.first_place), row)])
    rows.write(database)


def _first_offsets_from(log: Log, time_ms: int) -> Positions:
    """For each partition, the offset of the first event that was logged from then on, or that is not learned."""
    learned, cut = log.learned(), {}
    for partition in log.ends():
        cut[partition] = start = log.beginning(partition)[0]
        for batch in log.read({partition: start}, {partition: learned.get(partition, 0)}):
            newer = (offset for offset, at in zip(batch.offsets, batch.logged_at_ms, strict=True) if at >= time_ms)
            cut[partition] = min(next(newer, batch.end), learned[partition])
            if cut[partition] < batch.end:
                break
    return cut
