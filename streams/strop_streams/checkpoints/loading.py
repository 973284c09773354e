"""Puts checkpoints into the tables and the snapshots. Doing so twice is harmless."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial

from strop_processors.snapshot import SEALED
from strop_streams.checkpoints.checkpoint import STATE, Checkpoint, checked, checkpoints_in, rows_in, states_in
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import table_names
from strop_streams.clickhouse.parts import drop_rollups, merge_away_old_rows
from strop_streams.clickhouse.projections import Projections
from strop_streams.clickhouse.snapshots import Snapshots
from strop_streams.log import CHECKPOINT, Log
from strop_streams.snapshots import Manifest, SnapshotStore

# A checkpoint holds only when each decision was logged, since the log has the rest of the row.
DECISION_ROWS = "decision_rows"
# Stands for the log partition in rows that were sealed in another store.
RESTORED_PARTITION = 2**16 - 1

_BYTES_AN_INSERT = 16 * 2**20
_AGENTS_A_STATEMENT = 200
_OLDER_REPORTS = """
ALTER TABLE report_rows DELETE WHERE place < transform(agent, {agents:Array(String)}, {places:Array(UInt64)}, 0)
SETTINGS mutations_sync = 2
"""


class SeededSnapshots(Snapshots):
    """Where a partition's snapshot is missing, or older than its checkpoints, those take its place."""

    def __init__(self, log: Log, database: Database) -> None:
        super().__init__(database)
        self._log, self._tables = log, database

    def manifest(self, partition: int) -> Manifest:
        manifest = super().manifest(partition)
        checkpoints = checkpoints_in(self._log.read_sealed(CHECKPOINT, partition))
        # One that was restored from an export has offset 0.
        if due := {agent: it for agent, it in checkpoints.items() if manifest.offset < max(it.offset, 1)}:
            load_rows(self._log, self._tables, due, partition)
            load_states(self._log, self, due, partition)
        for agent, checkpoint in due.items():
            if STATE in checkpoint.parts:
                manifest.agents[agent] = max(checkpoint.offset, manifest.agents.get(agent, 0))
        beginning, reader_state = self._log.beginning(partition)
        if manifest.offset < beginning:
            manifest.offset, manifest.reader_state = beginning, reader_state
            self.save_manifest(partition, manifest)
        return manifest

    def load(self, partition: int, agents: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        for name in (sealed := {it for it in agents if it.startswith(SEALED) and it != SEALED}):
            own = partial(self._log.read_sealed, partition=partition, agent=name.removeprefix(SEALED))
            yield from ((name, 0, state) for _, state in states_in(own(STATE), checkpoints_in(own(CHECKPOINT))))
        yield from super().load(partition, set(agents) - sealed)


def overwrite_tables(log: Log, database: Database, checkpoints: dict[str, Checkpoint], erased: Iterable[str]) -> None:
    """Leave no file with a row from before these checkpoints. Of the `erased` agents' reports, even the keys go."""
    load_rows(log, database, checkpoints)
    for partition in {log.partition_of(agent) for agent in checkpoints}:
        own = {agent: it for agent, it in checkpoints.items() if log.partition_of(agent) == partition}
        load_states(log, snapshots := Snapshots(database), own, partition)
        snapshots.delete_older_states(partition)
    names = sorted(checkpoints.keys() & erased)
    for start in range(0, len(names), _AGENTS_A_STATEMENT):
        agents = names[start : start + _AGENTS_A_STATEMENT]
        database.execute(_OLDER_REPORTS, agents=agents, places=[checkpoints[it].place for it in agents])
    drop_rollups(database)
    merge_away_old_rows(database, table_names())


def load_rows(log: Log, database: Database, checkpoints: dict[str, Checkpoint], partition: int | None = None) -> None:
    """Each row replaces the one with the same position in the log."""
    tables, waiting = set(table_names()), defaultdict[str, bytearray](bytearray)
    logged_at_ms: dict[tuple[str, int], int] = {}
    for part in checked((it for it in log.read_sealed(None, partition) if it.agent in checkpoints), checkpoints):
        if part.kind == DECISION_ROWS:
            logged_at_ms |= {(part.agent, seq): time_ms for seq, time_ms in rows_in(part)}
        elif part.kind in tables:
            waiting[part.kind] += part.data
            if len(waiting[part.kind]) > _BYTES_AN_INSERT:
                _insert(database, part.kind, waiting.pop(part.kind))
    for table, lines in waiting.items():
        _insert(database, table, lines)
    rows = Projections()
    for decisions, _ in log.read_decisions({}) if logged_at_ms else ():
        for decision in decisions:
            if (time_ms := logged_at_ms.pop((decision.agent, decision.seq), None)) is not None:
                rows.add_decisions([decision], time_ms)
        if rows.waiting_bytes > _BYTES_AN_INSERT:
            rows.write(database)
            rows = Projections()
    rows.write(database)


def load_states(log: Log, snapshots: SnapshotStore, checkpoints: dict[str, Checkpoint], partition: int) -> None:
    for states in _in_lots(states_in(log.read_sealed(STATE, partition), checkpoints)):
        snapshots.save(partition, {agent: (checkpoints[agent].offset, state) for agent, state in states})


def _in_lots(states: Iterable[tuple[str, bytes]]) -> Iterable[list[tuple[str, bytes]]]:
    lot, size = [], 0
    for agent, state in states:
        lot.append((agent, state))
        if (size := size + len(state)) > _BYTES_AN_INSERT:
            yield lot
            lot, size = [], 0
    if lot:
        yield lot


def _insert(database: Database, table: str, lines: bytearray) -> None:
    settings = "date_time_input_format = 'best_effort', input_format_null_as_default = 1"
    database.execute(f"INSERT INTO {table} SETTINGS {settings} FORMAT JSONEachRow\n{lines.decode()}")
