"""Both logs as Kafka topics."""

import asyncio
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import OffsetOutOfRangeError

from strop_schemas.avro_codec import Envelope, decode_decision, encode_decision, encode_envelope
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent, StropError, Unreachable
from strop_schemas.events import AnyEvent
from strop_streams.kafka.admission import Admission, Outgoing, Record
from strop_streams.kafka.connection import TIMEOUT_SECONDS, Connection, client_options
from strop_streams.kafka.keyring import KeyChange
from strop_streams.kafka.signing import Signer
from strop_streams.kafka.topics import MAX_BATCH_BYTES, ensure_topics, history_is_gone, unsafe_settings
from strop_streams.kafka.wire import decode_values, encode_values, home_partition
from strop_streams.log import Batch, OnDamage, Positions, warn_of_no_decision
from strop_streams.settings import Settings

# Aborted transactions are never read, and an offset that is gone is an error rather than a silent jump.
CONSUMER_OPTIONS = {"enable_auto_commit": False, "isolation_level": "read_committed", "auto_offset_reset": "none"}


class KafkaLog:
    """A `Log`. Opening it creates the topics if they are missing."""

    def __init__(self, settings: Settings, with_arrow: bool = True) -> None:
        self._settings, self._with_arrow = settings, with_arrow
        self.events_topic = settings.events_topic
        self._signer = Signer(settings.operator_key, settings.events_topic) if settings.operator_key else None
        self._connection = Connection(settings)
        # Stamps must reach the log in the order in which they were signed.
        self._appending = threading.Lock()
        self._idle_consumers: list[Any] = []
        self._idle_watchers: dict[tuple[Any, ...], list[Any]] = {}
        try:
            self.admin = self._connection.start(lambda: AIOKafkaAdminClient(**client_options(settings)))
            self.partitions = self._connection.ask(lambda: ensure_topics(self.admin, settings))
        except BaseException:
            self.close()
            raise

    def admission(self, partition: int, state: bytes = b"") -> Admission:
        first_key = self._settings.operator_public_key
        return Admission(self.events_topic, partition, self.partitions, first_key and first_key.lower(), state)

    def require_first_key(self) -> None:
        if not re.fullmatch("[0-9a-fA-F]{64}", self._settings.operator_public_key or ""):
            raise StropError("set STROP_OPERATOR_PUBLIC_KEY to the store's first public key: see `strop keys create`")

    def require_writable(self) -> None:
        if self._settings.original_partitions:
            raise StropError("STROP_ORIGINAL_PARTITIONS is only for `strop export`")

    def unsafe_settings(self) -> list[str]:
        return self._connection.ask(lambda: unsafe_settings(self.admin, self._settings))

    def worker_count(self) -> int:
        (response,) = self._connection.ask(lambda: self.admin.describe_consumer_groups([self._settings.topic_prefix]))
        return len(response.to_object()["groups"][0]["members"])

    def starts(self) -> Positions:
        """The offset of each partition's oldest event: 0, unless history was deleted."""
        return self._offsets(self.events_topic, AIOKafkaConsumer.beginning_offsets)

    def sign(self, change: KeyChange) -> Envelope:
        if not self._signer:
            raise StropError("only an operator can change the keys: set STROP_OPERATOR_KEY")
        return self._signer.sign(msgspec.json.encode(change).decode())

    def broadcast(self, envelope: Envelope) -> None:
        self.forward([Outgoing(partition, "", encode_envelope(envelope)) for partition in range(self.partitions)])

    def append(self, events: Sequence[AnyEvent]) -> Positions:
        with self._appending:
            values = encode_values(events, self._signer, self._with_arrow)
            return self._send(self.events_topic, self._to_homes(events, values))

    def forward(self, records: Sequence[Outgoing]) -> None:
        self._send(self.events_topic, records)

    def read(self, start: Positions, end: Positions) -> Iterator[Batch]:
        self.require_first_key()
        if self._settings.original_partitions:
            return self._read_across_growth(end)
        return self.read_admitted({partition: self.admission(partition) for partition in end}, start, end)

    def read_admitted(self, admissions: Mapping[int, Admission], start: Positions, end: Positions) -> Iterator[Batch]:
        for partition, records, offset in self._records(self.events_topic, start, end):
            yield admissions[partition].admit(records, decode_values([it.value for it in records]), offset)[0]

    def _read_across_growth(self, end: Positions) -> Iterator[Batch]:
        """The events as the original partitions held them, then the runs and scores that landed elsewhere since."""
        topic, count = self.events_topic, self._settings.original_partitions
        first_key = (self._settings.operator_public_key or "").lower()
        admissions = {partition: Admission(topic, partition, count, first_key) for partition in end}
        yield from self.read_admitted(admissions, {}, {it: offset for it, offset in end.items() if it < count})
        for partition, records, offset in self._records(topic, {}, end):
            yield admissions[partition].admit_strays(records, decode_values([it.value for it in records]), offset)

    def ends(self) -> Positions:
        return self._ends(self.events_topic)

    def learned(self) -> Positions:
        offsets = self._connection.ask(lambda: self.admin.list_consumer_group_offsets(self._settings.topic_prefix))
        return {it.partition: offsets[it].offset for it in offsets if it.topic == self.events_topic}

    def append_decisions(self, decisions: Sequence[Decision]) -> None:
        self._send(self._settings.decisions_topic, self._to_homes(decisions, map(encode_decision, decisions)))

    def read_decisions(
        self, start: Positions, agent: str | None = None, wait: float = 0, on_damage: OnDamage = warn_of_no_decision
    ) -> Iterator[tuple[list[Decision], Positions]]:
        topic, positions = self._settings.decisions_topic, dict(start)
        wanted = range(self.partitions) if agent is None else [home_partition(agent, self.partitions)]
        if wait and not self._wait_for_records({TopicPartition(topic, it): start.get(it, 0) for it in wanted}, wait):
            return
        ends, key = self._ends(topic), agent and agent.encode()
        for partition, records, offset in self._records(topic, start, {it: ends[it] for it in wanted}):
            decisions = []
            for record in records:
                try:
                    if agent is None or record.key == key:
                        decisions.append(decode_decision(record.value or b""))
                except BadEvent as error:
                    on_damage(f"{topic} {partition}:{record.offset}", error)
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
        self.require_writable()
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

    def _wait_for_records(self, start: dict[Any, int], seconds: float) -> bool:
        """Whether any came. The broker holds this consumer's fetches open, so waiting costs two requests a second."""
        idle = self._idle_watchers.setdefault(tuple(start), [])
        try:
            consumer = idle.pop()
        except IndexError:
            consumer = self._connection.start(
                lambda: AIOKafkaConsumer(**client_options(self._settings), **CONSUMER_OPTIONS)
            )

        async def watch() -> bool:
            if not consumer.assignment():
                consumer.assign(list(start))
            for partition, offset in start.items():
                consumer.seek(partition, offset)
            try:
                return bool(await consumer.getmany(timeout_ms=seconds * 1000, max_records=1))
            except OffsetOutOfRangeError:
                raise history_is_gone(self._settings.decisions_topic) from None

        try:
            return self._connection.call(watch(), seconds + TIMEOUT_SECONDS)
        finally:
            idle.append(consumer)

    def _ends(self, topic: str) -> Positions:
        return self._offsets(topic, AIOKafkaConsumer.end_offsets)

    def _offsets(self, topic: str, look_up: Callable[..., Any]) -> Positions:
        consumer, partitions = self._take_consumer(), [TopicPartition(topic, it) for it in range(self.partitions)]
        try:
            offsets = self._connection.ask(lambda: look_up(consumer, partitions))
            return {it.partition: offset for it, offset in offsets.items()}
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
