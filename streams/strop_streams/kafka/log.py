"""Both logs as Kafka topics."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import OffsetOutOfRangeError

from strop_schemas.avro_codec import decode_decision, encode_decision
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent, StropError, Unreachable
from strop_schemas.events import AnyEvent
from strop_streams.kafka.admission import Admission, Outgoing, Record
from strop_streams.kafka.connection import TIMEOUT_SECONDS, Connection, client_options
from strop_streams.kafka.signing import Signer
from strop_streams.kafka.topics import MAX_BATCH_BYTES, ensure_topics
from strop_streams.kafka.wire import decode_values, encode_values, home_partition
from strop_streams.log import Batch, Positions
from strop_streams.settings import Settings

# Aborted transactions are never read, and an offset that is gone is an error rather than a silent jump.
CONSUMER_OPTIONS = {"enable_auto_commit": False, "isolation_level": "read_committed", "auto_offset_reset": "none"}


def history_is_gone(topic: str) -> StropError:
    return StropError(f"records that Strop needs were deleted from {topic}: restore the topic, or ingest an export")


class KafkaLog:
    """A `Log`. Opening it creates the topics if they are missing."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._signer = Signer(settings.operator_key, settings.events_topic) if settings.operator_key else None
        self._connection = Connection(settings)
        # Stamps must reach the log in the order in which they were signed.
        self._appending = threading.Lock()
        self._idle_consumers: list[Any] = []
        try:
            self.admin = self._connection.start(lambda: AIOKafkaAdminClient(**client_options(settings)))
            self.partitions = self._connection.ask(lambda: ensure_topics(self.admin, settings))
        except BaseException:
            self.close()
            raise

    def admission(self, partition: int, state: bytes = b"") -> Admission:
        operator_key = self._settings.operator_public_key or (self._signer and self._signer.public_key)
        if not operator_key:
            raise StropError("set STROP_OPERATOR_PUBLIC_KEY, by which operator events are verified")
        return Admission(self._settings.events_topic, partition, self.partitions, operator_key.lower(), state)

    def append(self, events: Sequence[AnyEvent]) -> Positions:
        with self._appending:
            values = encode_values(events, self._signer)
            return self._send(self._settings.events_topic, self._to_homes(events, values))

    def forward(self, records: Sequence[Outgoing]) -> None:
        self._send(self._settings.events_topic, records)

    def read(self, start: Positions, end: Positions) -> Iterator[Batch]:
        admissions = {partition: self.admission(partition) for partition in end}
        for partition, records, offset in self._records(self._settings.events_topic, start, end):
            yield admissions[partition].admit(records, decode_values([it.value for it in records]), offset)[0]

    def ends(self) -> Positions:
        return self._ends(self._settings.events_topic)

    def learned(self) -> Positions:
        offsets = self._connection.ask(lambda: self.admin.list_consumer_group_offsets(self._settings.topic_prefix))
        return {it.partition: offsets[it].offset for it in offsets if it.topic == self._settings.events_topic}

    def append_decisions(self, decisions: Sequence[Decision]) -> None:
        self._send(self._settings.decisions_topic, self._to_homes(decisions, map(encode_decision, decisions)))

    def read_decisions(self, start: Positions) -> Iterator[tuple[list[Decision], Positions]]:
        topic, positions = self._settings.decisions_topic, dict(start)
        for partition, records, offset in self._records(topic, start, self._ends(topic)):
            decisions = []
            for record in records:
                try:
                    decisions.append(decode_decision(record.value or b""))
                except BadEvent as error:
                    raise StropError(f"{topic} {partition}:{record.offset} is not a decision: {error}") from None
            positions[partition] = offset
            yield decisions, dict(positions)

    def close(self) -> None:
        self._connection.close()

    @cached_property
    def _producer(self) -> Any:
        return self._connection.start(
            lambda: AIOKafkaProducer(
                **client_options(self._settings),
                enable_idempotence=True,
                compression_type="lz4",
                max_batch_size=2**19,
                max_request_size=MAX_BATCH_BYTES,
            )
        )

    def _to_homes(self, items: Sequence[AnyEvent | Decision], values: Iterable[bytes]) -> list[Outgoing]:
        return [
            Outgoing(home_partition(item.agent, self.partitions), item.agent, value)
            for item, value in zip(items, values, strict=True)
        ]

    def _send(self, topic: str, records: Sequence[Outgoing]) -> Positions:
        producer, by_partition = self._producer, defaultdict(list)
        for record in records:
            by_partition[record.partition].append(record)

        async def send_partition(partition: int) -> tuple[int, int]:
            # Whole batches cost a tenth of `send` for each record.
            batch, sent = producer.create_batch(), []
            for _, agent, value, headers in by_partition[partition]:
                while batch.append(key=agent.encode(), value=value, timestamp=None, headers=list(headers)) is None:
                    sent.append(await producer.send_batch(batch, topic, partition=partition))
                    batch = producer.create_batch()
            count = batch.record_count()
            sent.append(await producer.send_batch(batch, topic, partition=partition))
            return partition, (await asyncio.gather(*sent))[-1].offset + count

        async def send_all() -> Positions:
            return dict(await asyncio.gather(*map(send_partition, by_partition)))

        return self._connection.call(send_all())

    def _take_consumer(self) -> Any:
        try:
            return self._idle_consumers.pop()
        except IndexError:
            options = client_options(self._settings) | CONSUMER_OPTIONS | {"fetch_max_wait_ms": 20}
            return self._connection.start(lambda: AIOKafkaConsumer(**options))

    def _ends(self, topic: str) -> Positions:
        consumer, partitions = self._take_consumer(), [TopicPartition(topic, it) for it in range(self.partitions)]
        try:
            ends = self._connection.ask(lambda: consumer.end_offsets(partitions))
            return {it.partition: end for it, end in ends.items()}
        finally:
            self._idle_consumers.append(consumer)

    def _records(self, topic: str, start: Positions, end: Positions) -> Iterator[tuple[int, list[Record], int]]:
        """Each partition's records in order, with the offset after them. Transactions leave gaps in the offsets."""
        left = {TopicPartition(topic, it): start.get(it, 0) for it in end if start.get(it, 0) < end[it]}
        if not left:
            return
        consumer = self._take_consumer()

        async def begin() -> None:
            consumer.assign(list(left))
            for partition, offset in left.items():
                consumer.seek(partition, offset)

        async def fetch() -> list[tuple[Any, list[Record], int]]:
            try:
                records = await consumer.getmany(*left, timeout_ms=100, max_records=20_000)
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
                    raise Unreachable(f"Kafka at {self._settings.kafka} does not answer")
        finally:
            if self._connection.is_open:
                self._connection.call(finish())
                self._idle_consumers.append(consumer)
