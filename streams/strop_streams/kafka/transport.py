"""Writes, reads and measures topics, whatever their records mean."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.errors import KafkaError, OffsetOutOfRangeError, OutOfOrderSequenceNumber, UnknownProducerId

from strop_schemas.errors import Unreachable
from strop_streams.kafka.connection import TIMEOUT_SECONDS, Connection, client_options
from strop_streams.kafka.topics import MAX_BATCH_BYTES, history_is_gone
from strop_streams.log import Positions
from strop_streams.settings import Settings

# Aborted transactions are never read, and an offset that is gone is an error rather than a silent jump.
CONSUMER_OPTIONS = {"enable_auto_commit": False, "isolation_level": "read_committed", "auto_offset_reset": "none"}
RECORDS_A_FETCH = 20_000

# aiokafka's record: `offset`, `timestamp`, `key`, `value` and `headers` are read.
Record = Any


class Outgoing(NamedTuple):
    partition: int
    key: str
    value: bytes
    headers: Sequence[tuple[str, bytes]] = ()


class Transport:
    """Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self._address, self._options = settings.kafka, client_options(settings)
        self._connection = Connection(settings)
        self.ask = self._connection.ask
        self._producer: Any = None
        self._starting = threading.Lock()
        self._idle_readers: list[Any] = []
        self._idle_watchers: dict[tuple[Any, ...], list[Any]] = {}
        try:
            self.admin = self._connection.start(lambda: AIOKafkaAdminClient(**self._options))
        except BaseException:
            self.close()
            raise

    def send(self, topic: str, records: Iterable[Outgoing]) -> Positions:
        """Returns once they are stored, with the offset after the last one in each partition."""
        producer, by_partition = self._current_producer(), defaultdict(list)
        for record in records:
            by_partition[record.partition].append(record)

        async def send_partition(partition: int) -> tuple[int, int]:
            # Whole batches cost a tenth of `send` for each record.
            batch, sent = producer.create_batch(), []
            for _, key, value, headers in by_partition[partition]:
                while batch.append(key=key.encode(), value=value, timestamp=None, headers=list(headers)) is None:
                    sent.append(await producer.send_batch(batch, topic, partition=partition))
                    batch = producer.create_batch()
            count = batch.record_count()
            sent.append(await producer.send_batch(batch, topic, partition=partition))
            return partition, (await asyncio.gather(*sent))[-1].offset + count

        async def send_all() -> Positions:
            try:
                return dict(await asyncio.gather(*map(send_partition, by_partition)))
            except KafkaError as error:
                # After one refused batch, aiokafka's sequence for that partition is wrong for good.
                if self._producer is producer:
                    self._producer = None
                    self._connection.retire(producer)
                if isinstance(error, OutOfOrderSequenceNumber | UnknownProducerId):
                    raise Unreachable(f"Kafka at {self._address} refused a batch, which can be sent again") from None
                raise

        return self._connection.call(send_all())

    def starts(self, topic: str, partitions: Iterable[int]) -> Positions:
        return self._offsets(topic, partitions, AIOKafkaConsumer.beginning_offsets)

    def ends(self, topic: str, partitions: Iterable[int]) -> Positions:
        return self._offsets(topic, partitions, AIOKafkaConsumer.end_offsets)

    def records(self, topic: str, start: Positions, end: Positions) -> Iterator[tuple[int, list[Record], int]]:
        """Each partition's records in order, with the offset after them. Transactions leave gaps in the offsets."""
        left = {TopicPartition(topic, it): start.get(it, 0) for it in end if start.get(it, 0) < end[it]}
        if not left:
            return
        consumer = self._take_reader()

        async def begin() -> None:
            consumer.assign(list(left))
            for partition, offset in left.items():
                consumer.seek(partition, offset)

        async def fetch() -> list[tuple[Any, list[Record], int]]:
            most = min(RECORDS_A_FETCH, sum(end[it.partition] - offset for it, offset in left.items()))
            try:
                records = await consumer.getmany(*left, timeout_ms=100, max_records=most)
            except OffsetOutOfRangeError:
                raise history_is_gone(topic) from None
            return [(it, records.get(it, []), min(await consumer.position(it), end[it.partition])) for it in left]

        async def finish() -> None:
            consumer.unsubscribe()

        try:
            self._connection.call(begin())
            last_progress = time.monotonic()
            while left:
                for partition, records, offset in self._connection.call(fetch()):
                    if offset > left[partition]:
                        yield partition.partition, [it for it in records if it.offset < offset], offset
                        left[partition], last_progress = offset, time.monotonic()
                left = {it: offset for it, offset in left.items() if offset < end[it.partition]}
                if time.monotonic() - last_progress > TIMEOUT_SECONDS:
                    raise Unreachable(f"Kafka at {self._address} does not answer")
        finally:
            if self._connection.is_open:
                self._connection.call(finish())
                self._idle_readers.append(consumer)

    def records_at(self, topic: str, offsets: Positions) -> dict[int, Record]:
        """The record at each offset, where there is one. The offsets must lie within their partitions."""
        fetched = self.records(topic, offsets, {partition: offset + 1 for partition, offset in offsets.items()})
        return {partition: records[0] for partition, records, _ in fetched if records}

    def wait_for_records(self, topic: str, start: Positions, seconds: float) -> bool:
        """False if nothing changed. The broker holds the fetches open, so waiting costs two requests a second."""
        offsets = {TopicPartition(topic, partition): offset for partition, offset in start.items()}
        idle = self._idle_watchers.setdefault(tuple(offsets), [])
        try:
            consumer = idle.pop()
        except IndexError:
            consumer = self._connection.start(lambda: AIOKafkaConsumer(**self._options, **CONSUMER_OPTIONS))

        async def watch() -> bool:
            if not consumer.assignment():
                consumer.assign(list(offsets))
            for partition, offset in offsets.items():
                consumer.seek(partition, offset)
            try:
                return bool(await consumer.getmany(timeout_ms=seconds * 1000, max_records=1))
            except OffsetOutOfRangeError:
                return True

        try:
            return self._connection.call(watch(), seconds + TIMEOUT_SECONDS)
        finally:
            idle.append(consumer)

    def delete_before(self, topic: str, offsets: Positions) -> None:
        doomed = {TopicPartition(topic, partition): RecordsToDelete(offset) for partition, offset in offsets.items()}
        self.ask(lambda: self.admin.delete_records(doomed))

    def close(self) -> None:
        self._connection.close()

    def _current_producer(self) -> Any:
        options = {"compression_type": "lz4", "max_batch_size": 2**19, "max_request_size": MAX_BATCH_BYTES}
        with self._starting:
            self._producer = producer = self._producer or self._connection.start(
                lambda: AIOKafkaProducer(**self._options, **options, enable_idempotence=True)
            )
        return producer

    def _take_reader(self) -> Any:
        try:
            return self._idle_readers.pop()
        except IndexError:
            options = self._options | CONSUMER_OPTIONS | {"fetch_max_wait_ms": 20}
            return self._connection.start(lambda: AIOKafkaConsumer(**options))

    def _offsets(self, topic: str, partitions: Iterable[int], look_up: Callable[..., Any]) -> Positions:
        consumer, wanted = self._take_reader(), [TopicPartition(topic, it) for it in partitions]
        try:
            return {it.partition: offset for it, offset in self.ask(lambda: look_up(consumer, wanted)).items()}
        finally:
            self._idle_readers.append(consumer)
