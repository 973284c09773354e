"""What a worker does with each fetch: admit, forward, fold and commit."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from strop_schemas.errors import Unreachable
from strop_streams.health import FOLD
from strop_streams.kafka.admission import Admission
from strop_streams.kafka.faust_driver import Fetch, OffsetSpan
from strop_streams.kafka.log import KafkaLog
from strop_streams.kafka.topics import partitions_changed
from strop_streams.kafka.wire import decode_values
from strop_streams.log import Positions
from strop_streams.pipeline import Pipeline

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

# Records decoded at once: enough to spread a call's fixed cost, and few enough to stay in the processor's cache.
_LOT = 3_000


def lots_of(spans: dict[int, OffsetSpan], size: int) -> Iterator[dict[int, OffsetSpan]]:
    """The spans, cut or put together so that each lot has about this many records."""
    lot: dict[int, OffsetSpan] = {}
    for number, span in spans.items():
        start = span.start
        for at in range(0, max(1, len(span.records)), size):
            records = span.records[at : at + size]
            end = span.end if at + size >= len(span.records) else records[-1].offset + 1
            lot[number], start = OffsetSpan(start, end, records), end
            if sum(len(it.records) for it in lot.values()) >= size:
                yield lot
                lot = {}
    if lot:
        yield lot


class Folder:
    """Blocks while a server is away, which stops the fetching too. Not for use by two threads at once."""

    def __init__(self, log: KafkaLog, pipeline: Pipeline, seeks: Positions) -> None:
        self._log, self._pipeline, self._seeks = log, pipeline, seeks
        self._admissions: dict[int, Admission] = {}
        self.stopping = threading.Event()

    def take(self, fetch: Fetch) -> None:
        if (count := max(fetch.partitions, self._log.partitions)) != self._log.partitions:
            raise partitions_changed(self._log.events_topic, self._log.partitions, count)
        if fetch.assigned != self._pipeline.partitions.keys():
            logger.info("holding %d of %d partitions", len(fetch.assigned), self._log.partitions)
        for number in self._pipeline.partitions.keys() - fetch.assigned:
            self._pipeline.release(number)
            del self._admissions[number]
        spans = {number: self._unread_span(number, fetch.spans.get(number)) for number in fetch.assigned}
        unread = {number: span for number, span in spans.items() if span}
        for lot in lots_of(unread, sys.maxsize if self._pipeline.is_crowded else _LOT):
            self._fold(lot)
        self._patiently(self._pipeline.commit, not unread)

    def checkpoint(self) -> None:
        """Save the work done, if the servers allow, so that a partition's next owner need not repeat it."""
        try:
            self._pipeline.checkpoint()
        except Unreachable as error:
            logger.warning("no snapshot was saved, so some events will be folded again: %s", error)

    def _fold(self, spans: dict[int, OffsetSpan]) -> None:
        decoded, start = decode_values([record.value for span in spans.values() for record in span.records]), 0
        for number, span in spans.items():
            values, start = decoded[start : start + len(span.records)], start + len(span.records)
            # A bad snapshot may have sent the partition back to its start.
            if self._pipeline.partitions[number].offset < span.start:
                continue
            batch, strays = self._admissions[number].admit(span.records, values, span.end)
            if strays:
                self._patiently(self._log.forward, strays)
            if self._patiently(self._pipeline.fold, batch):
                self._pipeline.partitions[number].reader_state = self._admissions[number].state()
            else:
                self._admissions[number] = self._log.admission(number)

    def _unread_span(self, number: int, span: OffsetSpan | None) -> OffsetSpan | None:
        is_new = number not in self._pipeline.partitions
        partition = self._patiently(self._pipeline.resume, number)
        if is_new:
            self._admissions[number] = self._log.admission(number, partition.reader_state)
        if span is None or span.start > partition.offset or is_new:
            self._seeks[number] = partition.offset
            return None
        if span.start < partition.offset:
            span.records = [record for record in span.records if record.offset >= partition.offset]
        return span if span.end > partition.offset else None

    def _patiently(self, step: Callable[..., Result], *arguments: object) -> Result:
        outage = None
        while True:
            try:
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
