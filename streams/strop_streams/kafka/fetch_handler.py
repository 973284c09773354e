"""What a worker does with each fetch: admit, forward, fold and commit."""

import logging
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import TypeVar

from strop_schemas.errors import Unreachable
from strop_streams.checkpoints.checkpoint import checkpoints_in
from strop_streams.checkpoints.loading import overwrite_tables
from strop_streams.clickhouse.database import Database
from strop_streams.health import FOLD
from strop_streams.kafka.admission import Admission
from strop_streams.kafka.continuity import newest_rows, require_landmarks
from strop_streams.kafka.faust_driver import Fetch, OffsetSpan, WholeFetchApp
from strop_streams.kafka.fence import FencedDatabase, Overtaken
from strop_streams.kafka.log import KafkaLog
from strop_streams.kafka.topics import history_is_gone, partitions_changed
from strop_streams.kafka.wire import Decoded, decode_values
from strop_streams.log import CHECKPOINT, Positions
from strop_streams.pipeline import Pipeline

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# Records decoded at once: enough to spread the cost of an agent's turn, and few enough to keep decisions prompt.
_CHUNK_RECORDS = 10_000


def chunks_of(spans: dict[int, OffsetSpan], size: int) -> Iterator[dict[int, OffsetSpan]]:
    """The spans, cut or put together so that each chunk has about this many records."""
    chunk: dict[int, OffsetSpan] = {}
    for number, span in spans.items():
        start = span.start
        for at in range(0, max(1, len(span.records)), size):
            records = span.records[at : at + size]
            end = span.end if at + size >= len(span.records) else records[-1].offset + 1
            chunk[number], start = OffsetSpan(start, end, records), end
            if sum(len(it.records) for it in chunk.values()) >= size:
                yield chunk
                chunk = {}
    if chunk:
        yield chunk


class FetchHandler:
    """Blocks while a server is away, which stops the fetching too. Not for use by two threads at once."""

    def __init__(self, log: KafkaLog, database: Database, app: WholeFetchApp, writer: Executor) -> None:
        self._log, self._database, self._seeks, self._commits = log, database, app.seeks, app.commits
        self._memory_mb, self._writer = app.settings.state_memory_mb, writer
        self.stopping = threading.Event()
        self._start()

    def take(self, fetch: Fetch) -> None:
        with self._mending_if_overtaken():
            self._take(fetch)

    def checkpoint(self) -> None:
        """Save the work done, if the servers allow, so that a partition's next owner need not repeat it."""
        try:
            with self._mending_if_overtaken():
                self._fence.check()
                self._pipeline.checkpoint()
        except Unreachable as error:
            logger.warning("no snapshot was saved, so some events will be folded again: %s", error)

    def _start(self) -> None:
        self._fence = FencedDatabase(self._database, self._log)
        self._pipeline = Pipeline(self._log, self._fence, self._publish, self._memory_mb, self._writer)
        self._holds_commits = False
        self._admissions: dict[int, Admission] = {}

    @contextmanager
    def _mending_if_overtaken(self) -> Iterator[None]:
        try:
            yield
        except Overtaken:
            logger.warning("an erasure or retention has overtaken this worker, which goes on from the snapshots")
            # After any insert that is under way.
            self._writer.submit(lambda: None).result()
            partitions = set(self._fence.written)
            self._start()
            self._retrying(self._erase_again, partitions)

    def _erase_again(self, partitions: Collection[int]) -> None:
        checkpoints = checkpoints_in(part for it in partitions for part in self._log.read_sealed(CHECKPOINT, it))
        overwrite_tables(self._log, self._database, checkpoints, checkpoints.keys())

    def _take(self, fetch: Fetch) -> None:
        if (count := max(fetch.partitions, self._log.partitions)) != self._log.partitions:
            raise partitions_changed(self._log.events_topic, self._log.partitions, count)
        if fetch.assigned != self._pipeline.partitions.keys():
            logger.info("holding %d of %d partitions", len(fetch.assigned), self._log.partitions)
        if lost := self._pipeline.partitions.keys() - fetch.assigned:
            for number in lost:
                self._release(number)
            self._retrying(self._pipeline.flush)
            self._fence.written = {it: offset for it, offset in self._fence.written.items() if it not in lost}
        if new := fetch.assigned - self._admissions.keys():
            self._retrying(self._take_over, new)
        offsets = {number: self._pipeline.partitions[number].offset for number in fetch.assigned - new}
        spans = {number: it for number, it in fetch.spans.items() if it.start <= offsets.get(number, -1)}
        if unpositioned := fetch.assigned - spans.keys():
            self._retrying(self._seek, unpositioned)
        unread = {number: it for number, it in spans.items() if it.end > offsets[number]}
        for number, span in unread.items():
            if span.start < offsets[number]:
                span.records = [record for record in span.records if record.offset >= offsets[number]]
        for chunk in chunks_of(unread, sys.maxsize if self._pipeline.is_crowded else _CHUNK_RECORDS):
            self._fold(chunk)
        if any(admission.has_met_filler for admission in self._admissions.values()):
            self._save_before_committing()
        self._retrying(self._pipeline.commit, not unread)

    def _publish(self, positions: Positions) -> None:
        written = self._fence.written
        written.update({it: max(written[it], offset) for it, offset in positions.items() if it in written})
        if not self._holds_commits:
            self._commits.update(positions)

    def _save_before_committing(self) -> None:
        """An erasure waits for this commit. From an older snapshot, a restart would write the erased rows again."""
        self._holds_commits = True
        self._retrying(self._pipeline.checkpoint)
        self._holds_commits = False
        self._publish({number: partition.offset for number, partition in self._pipeline.partitions.items()})
        for admission in self._admissions.values():
            admission.has_met_filler = False

    def _fold(self, spans: dict[int, OffsetSpan]) -> None:
        decoded, start = self._decode(spans), 0
        for number, span in spans.items():
            values, start = decoded[start : start + len(span.records)], start + len(span.records)
            # A bad snapshot may have sent the partition back to its start.
            if self._pipeline.partitions[number].offset < span.start:
                continue
            batch, misplaced = self._admissions[number].admit(span.records, values, span.end)
            if misplaced:
                self._retrying(self._log.forward, misplaced)
            if self._retrying(self._pipeline.fold, batch):
                self._pipeline.partitions[number].reader_state = self._admissions[number].state()
            else:
                self._retrying(self._resume, number)

    def _decode(self, spans: dict[int, OffsetSpan]) -> Sequence[Decoded]:
        if any(span.start < self._admissions[number].redact_from for number, span in spans.items()):
            return [it for number, span in spans.items() for it in self._admissions[number].decode(span.records)]
        return decode_values([record.value for span in spans.values() for record in span.records])

    def _take_over(self, numbers: Collection[int]) -> None:
        require_landmarks(self._log, newest_rows(self._database, numbers))
        for number in numbers:
            self._resume(number)

    def _release(self, number: int) -> None:
        self._pipeline.release(number)
        self._admissions.pop(number, None)

    def _resume(self, number: int) -> None:
        self._admissions[number] = self._log.admission(number, self._pipeline.resume(number).reader_state)

    def _seek(self, numbers: Collection[int]) -> None:
        """Have the consumer go on where the fold stands, once it is sure that the log still leads there."""
        starts = self._log.starts()
        for number in numbers:
            if number not in self._admissions or self._pipeline.partitions[number].offset < starts[number]:
                # Retention or an erasure has overtaken this worker, or else the records are lost.
                self._release(number)
                self._resume(number)
            if self._pipeline.partitions[number].offset < starts[number]:
                raise history_is_gone(self._log.events_topic)
        require_landmarks(self._log, {it: last for it in numbers if (last := self._admissions[it].last)})
        offsets = {number: self._pipeline.partitions[number].offset for number in numbers}
        self._fence.written = offsets | self._fence.written
        self._seeks.update(offsets)

    def _retrying(self, step: Callable[..., Result], *arguments: object) -> Result:
        outage = None
        while True:
            try:
                self._fence.check()
                result = step(*arguments)
            except Unreachable as error:
                FOLD.failed()
                if not outage:
                    logger.warning("%s; waiting for it, and losing nothing", error)
                outage = error
                if self.stopping.wait(1):
                    raise
            else:
                if outage:
                    logger.info("the server answers again")
                return result
