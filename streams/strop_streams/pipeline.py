"""The commit sequence, the same embedded and under Faust.

1. Decisions go to their log as soon as they are made.
2. Rows and reports go to ClickHouse, about once a second.
3. The offset is published, as a sign of lag only.
4. Rarely, a snapshot is written. It owns the offset: after a crash work resumes there, and repeats 1 to 3 with the
   same ids, which readers drop.

A worker makes the writes of steps 2 to 4 on a second thread, and saves one partition at a time, so that no decision
waits for them.

With no snapshot, the fold starts from the checkpoints or the first event, and step 1 skips the decisions that are
recorded already: see `Refold`.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial

import pyarrow as pa

from strop_processors import versions
from strop_processors.accepted import Outcomes
from strop_schemas.decision import Decision
from strop_schemas.errors import StropError
from strop_schemas.events import AnyEvent
from strop_streams import metrics
from strop_streams.batch_rows import BatchRows
from strop_streams.checkpoints.loading import SeededSnapshots
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.projections import Projections
from strop_streams.log import Batch, Log, Positions
from strop_streams.partition import FILLED_SHARE, Partition
from strop_streams.refold import Refold
from strop_streams.shares import next_batch, only_agents, room_for_agents, table_of
from strop_streams.snapshots import BadSnapshot
from strop_streams.writes import Write, Writes

logger = logging.getLogger(__name__)

# Arrow's own allocator would hold on to freed batches, which raises the peak by about 70 MB.
pa.set_memory_pool(pa.system_memory_pool())

_WAITING_ROW_BYTES = 32 * 2**20
_FLUSH_SECONDS, _SNAPSHOT_SECONDS = 1, 30
_BULK_SLACK = 10


class _Cadence:
    """Work that is due after a pause, and no more often than keeps it to a small share of a busy process's time."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._last, self.cost = time.monotonic(), 0.0

    def is_due(self, pause_seconds: float, idle: bool) -> bool:
        return time.monotonic() - self._last >= max(pause_seconds, 0 if idle else self.cost / self._share)

    def note(self, started: float) -> None:
        self._last = time.monotonic()
        self.cost = self._last - started


def _timed_snapshot(write: Write) -> None:
    with metrics.SNAPSHOT_COMMIT.time():
        write()


class Pipeline:
    """Folds batches and commits their output. Not for use by two threads at once.

    A step that raises StropError keeps what it could not write, so the caller can wait and call it again.
    """

    def __init__(
        self,
        log: Log,
        database: Database,
        publish: Callable[[Positions], None],
        memory_mb: int,
        background: Executor | None = None,
    ) -> None:
        self._log, self._database, self._publish = log, database, publish
        self._memory = memory_mb * 2**20
        self._snapshots = SeededSnapshots(log, database)
        self._projections = Projections()
        self._writes = Writes(background)
        self._unsent: list[Decision] = []
        self._refolds: dict[int, Refold] = {}
        self._published: Positions = {}
        self._beginnings: Positions = {}
        self._flushes, self._saves = _Cadence(0.05), _Cadence(0.03)
        # The one saved longest ago comes first.
        self.partitions: dict[int, Partition] = {}

    @property
    def is_crowded(self) -> bool:
        return any(partition.is_crowded for partition in self.partitions.values())

    def resume(self, number: int) -> Partition:
        """The partition, from its snapshot unless it is held already. Its `offset` is where to read from."""
        if number not in self.partitions:
            self._snapshots.claim(number)
            self._beginnings[number] = self._log.beginning(number)[0]
            try:
                self.partitions[number] = partition = Partition(number, self._snapshots)
                if partition.rules_version < versions.RULES_VERSION:
                    self._change_rules(partition)
            except BadSnapshot as damage:
                self._start_over(damage)
            except StropError:
                self.release(number)
                raise
        return self.partitions[number]

    def release(self, number: int) -> None:
        self.partitions.pop(number, None)
        self._published.pop(number, None)
        self._refolds.pop(number, None)
        self._beginnings.pop(number, None)

    def fold(self, batch: Batch) -> bool:
        """Fold the batch that starts at the partition's offset. False if a bad snapshot sent it back to the start."""
        refold, table = self._refold_of(batch.partition), table_of(batch.events)
        partition, rows = self.partitions[batch.partition], BatchRows(batch, lambda: self._projections)
        for number, part in enumerate(partition.parts(table.by_agent())):
            if number:
                self._fit_in_memory(batch.events)
            outcomes = Outcomes()
            try:
                decisions = partition.fold(batch, part, refold.of_older_rules if refold else {}, outcomes)
            except BadSnapshot as damage:
                self._start_over(damage)
                return False
            accepted = sum(len(it.places) for it in outcomes.accepted)
            metrics.count_events(outcomes.events, accepted, len(outcomes.refused))
            rows.add(table, outcomes)
            if decisions:
                stored, unsent = refold.sort(decisions, partition.behind) if refold else (decisions, decisions)
                for decision in stored:
                    self._projections.add_decisions([decision], rows.logged_at_ms(decision))
                self._unsent += unsent
        partition.advance(batch.end)
        if not partition.behind:
            self._refolds.pop(partition.number, None)
        return True

    def fold_next(self, number: int, end: int, covers: Callable[[str], bool] | None = None) -> bool:
        """Read the partition's next batch from the log, and fold it, or some agents' part of it.

        False if there is none before `end`.
        """
        partition = self.resume(number)
        unread = self._log.read({number: partition.offset}, {number: end})
        if batch := next_batch(unread, partition.is_crowded, self._memory):
            self.fold(only_agents(batch, covers) if covers else batch)
        return batch is not None

    def commit(self, idle: bool = False, in_bulk: bool = False) -> None:
        """Take the steps that are due. Call it after every batch, and while no events come.

        `in_bulk` says that nobody waits for these events before the last of many, so steps 2 to 4 can be rarer.
        """
        self._fit_in_memory()
        self._send_decisions()
        slack = _BULK_SLACK if in_bulk else 1
        if not self._writes.is_busy:
            self._writes.finish()
            if self.partitions and self._saves.is_due(slack * _SNAPSHOT_SECONDS / len(self.partitions), idle):
                self._start_flush()
                self._start_saving(next(iter(self.partitions)))
            elif self._flushes.is_due(slack * _FLUSH_SECONDS, idle):
                self._start_flush()
        self._write_rows_if_many()

    def flush(self) -> None:
        """Steps 1 to 3."""
        self._start_flush()
        self._writes.finish()

    def checkpoint(self) -> None:
        """Steps 1 to 4."""
        self.flush()
        for number in list(self.partitions):
            self._start_saving(number)
            self._writes.finish()

    def _start_flush(self) -> None:
        started = time.monotonic()
        self._start_output()
        positions = {number: partition.offset for number, partition in self.partitions.items()}
        if positions != self._published:
            self._published = positions
            self._writes.start(partial(self._end_flush, positions, started))

    def _end_flush(self, positions: Positions, started: float) -> None:
        self._publish(positions)
        self._flushes.note(started)
        metrics.ROWS_COMMIT.observe(self._flushes.cost)

    def _start_saving(self, number: int) -> None:
        started = time.monotonic()
        partition = self.partitions[number] = self.partitions.pop(number)
        for write in partition.snapshot():
            self._writes.start(partial(_timed_snapshot, write))
        self._saves.note(started)

    def _start_output(self) -> None:
        self._send_decisions()
        for partition in self.partitions.values():
            for agent in partition.take_unreported():
                self._projections.add_reports(agent.name, agent.place, agent.take_reports())
                self._write_rows_if_many()
        self._start_rows()

    def _start_rows(self) -> None:
        if self._projections.waiting_bytes:
            rows, self._projections = self._projections, Projections()
            self._writes.start(partial(rows.write, self._database))

    def _fit_in_memory(self, events: Sequence[AnyEvent] = ()) -> None:
        partitions, room = self.partitions.values(), room_for_agents(self._memory, events)
        if sum(it.footprint for it in partitions) > room:
            for partition in partitions:
                partition.spill_ids()
        if (footprint := sum(it.footprint for it in partitions)) > room:
            self._start_output()
            for partition in partitions:
                leaving = partition.longest_idle(partition.footprint * FILLED_SHARE * room / footprint)
                for write in partition.agent_snapshots(leaving):
                    self._writes.start(write)
                self._writes.finish()
                partition.evict(leaving)

    def _change_rules(self, partition: Partition) -> None:
        """Carry on from an older release's snapshot. It takes time for the state and the decisions, not the events."""
        self._refolds[partition.number] = refold = Refold(self._log, partition.number)
        partition.behind = refold.agents
        for decisions in partition.change_rules(refold.of_older_rules):
            rows, unsent = refold.sort(decisions, partition.behind)
            self._projections.add_decisions(rows, time.time_ns() // 10**6)
            self._unsent += unsent
            self._fit_in_memory()
        self.checkpoint()

    def _refold_of(self, number: int) -> Refold | None:
        partition = self.partitions[number]
        is_at_start = partition.offset <= self._beginnings[number]
        if number not in self._refolds and (partition.behind or is_at_start):
            self._send_decisions()
            # Now rather than on resuming, since a restore may have brought decisions and checkpoints to an empty store.
            if not partition.offset:
                partition = self.partitions[number] = Partition(number, self._snapshots)
            self._refolds[number] = refold = Refold(self._log, number)
            if is_at_start:
                partition.behind = refold.agents
        return self._refolds.get(number)

    def _send_decisions(self) -> None:
        if self._unsent:
            with metrics.DECISIONS_COMMIT.time():
                self._log.append_decisions(self._unsent)
            self._unsent = []

    def _write_rows_if_many(self) -> None:
        if self._projections.waiting_bytes > _WAITING_ROW_BYTES:
            # Waiting for the last lot bounds the memory, however slow the database is.
            self._writes.finish()
            self._start_rows()

    def _start_over(self, damage: BadSnapshot) -> None:
        logger.warning("%s; folding its log again from the start", damage)
        self._writes.finish()
        self._snapshots.discard(damage.partition)
        self.release(damage.partition)
        self._beginnings[damage.partition] = self._log.beginning(damage.partition)[0]
        self.partitions[damage.partition] = Partition(damage.partition, self._snapshots)
