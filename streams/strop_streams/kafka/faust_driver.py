"""Makes Faust hand its agent whole fetches. Every private name of Faust and aiokafka that Strop needs is here.

Faust's work for each message costs more than the whole fold, so each fetch travels as one carrier message. Faust may
drop a carrier in a rebalance. So a carrier says where each partition's records begin, one is sent even when there are
none, and the worker seeks whenever it finds a gap.

A partition that is read over a new connection or from a new leader may have lost records meanwhile. It is left out of
the carriers, so that the worker checks it and seeks again.
"""

import asyncio
import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.client import ConnectionGroup
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError, OffsetOutOfRangeError
from aiokafka.structs import ConsumerRecord
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from strop_streams.kafka.connection import client_options
from strop_streams.kafka.transport import CONSUMER_OPTIONS, RECORDS_A_FETCH, Record
from strop_streams.log import Positions
from strop_streams.settings import Settings

SESSION_SECONDS = 10
_IDLE_SECONDS = 0.2

# aiokafka copies each record from its C reader into a dataclass, which costs as much as decoding it. The reader's
# own record has every field that Strop reads.
PartitionRecords._consumer_record = lambda _, __, record: record


@dataclass
class OffsetSpan:
    """A partition's records from offset `start` to before `end`."""

    start: int
    end: int
    records: list[Record]


@dataclass
class Fetch:
    partitions: int
    assigned: frozenset[int]
    # Only partitions that the worker has told where to read from.
    spans: dict[int, OffsetSpan]


class WholeFetchApp(faust.App):
    """The worker steers the consumer through `seeks` and `commits`, which its thread reads before each fetch."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(
            settings.topic_prefix,
            broker=[f"kafka://{address}" for address in client_options(settings)["bootstrap_servers"]],
            web_enabled=False,
            store="memory://",
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_buffer_maxsize=2,
            stream_wait_empty=False,
            stream_recovery_delay=0,
        )
        self.settings = settings
        self.seeks: Positions = {}
        self.commits: Positions = {}
        self.failure: Exception | None = None

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    def _new_producer_transport(self) -> Any:
        return self._new_transport()


def _leader_connection(consumer: Any, partition: TopicPartition) -> object:
    client = consumer._client
    return client._conns.get((client.cluster.leader_for_partition(partition), ConnectionGroup.DEFAULT))


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    app: WholeFetchApp

    def __post_init__(self) -> None:
        super().__post_init__()
        self._carrier_offsets = itertools.count(1)
        # For each partition that the worker has sought in, the connection to its leader at that time.
        self._positioned: dict[int, object] = {}
        self._committed: Positions = {}
        self._assignment: object = None

    def _create_worker_consumer(self, transport: Any) -> Any:
        return AIOKafkaConsumer(
            **client_options(self.app.settings),
            **CONSUMER_OPTIONS,
            group_id=self.app.conf.id,
            session_timeout_ms=SESSION_SECONDS * 1_000,
            heartbeat_interval_ms=1_000,
            rebalance_timeout_ms=60_000,
            # Waiting for ClickHouse is no reason to leave the group.
            max_poll_interval_ms=2**31 - 1,
            fetch_max_wait_ms=100,
            # How soon a changed partition count is noticed.
            metadata_max_age_ms=10_000,
        )

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """Snapshots, not committed offsets, say where work resumes."""
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's warnings about stalled partitions assume one message a record."""

    async def _fetch_records(self, consumer: Any, active_partitions: set[TP], *_: Any, **__: Any) -> Any:
        if not self.consumer.flow_active or not active_partitions:
            return {}
        first = min(active_partitions)
        fetch = await self._fetch(consumer)
        carrier = ConsumerRecord(*first, next(self._carrier_offsets), 0, 0, None, fetch, None, 0, 0, ())
        return {first: [carrier]} if fetch else {}

    async def _fetch(self, consumer: Any) -> Fetch | None:
        subscription = consumer._subscription.subscription
        assignment = subscription and subscription.assignment
        if not assignment or not assignment.active or consumer._subscription.reassignment_in_progress:
            return None
        if assignment is not self._assignment:
            self._assignment, self._positioned, self._committed = assignment, {}, {}
        partitions = {it.partition: it for it in assignment.tps}
        while self.app.seeks:
            number, offset = self.app.seeks.popitem()
            if number in partitions:
                consumer.seek(partitions[number], offset)
                self._positioned[number] = _leader_connection(consumer, partitions[number])
        await self._commit_offsets(consumer, partitions)
        states = {partitions[it]: assignment.state_value(partitions[it]) for it in self._positioned}
        starts = {it: state.position for it, state in states.items()}
        records = {}
        try:
            if starts:
                records = await consumer._fetcher.fetched_records(set(starts), _IDLE_SECONDS, RECORDS_A_FETCH)
            else:
                await asyncio.sleep(0.02)
        except OffsetOutOfRangeError:
            self._positioned = {}
        if not assignment.active:
            return None
        self._positioned = {
            number: it
            for number, it in self._positioned.items()
            if it is _leader_connection(consumer, partitions[number])
        }
        starts = {it: start for it, start in starts.items() if it.partition in self._positioned}
        spans = {it.partition: OffsetSpan(starts[it], states[it].position, records.get(it, [])) for it in starts}
        count = len(consumer.partitions_for_topic(self.app.settings.events_topic) or ())
        return Fetch(count, frozenset(partitions), spans)

    async def _commit_offsets(self, consumer: Any, partitions: Mapping[int, TopicPartition]) -> None:
        due = {number: offset for number, offset in dict(self.app.commits).items() if number in self._positioned}
        if due != self._committed and due:
            # A commit that fails in a rebalance is tried again before the next fetch.
            with suppress(KafkaError):
                await consumer.commit({partitions[number]: offset for number, offset in due.items()})
                self._committed = due


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def on_buffer_full(self, tp: TP) -> None:
        """A full buffer holds back the next fetch as it is. Faust would also pause partitions, and sleep a second."""


class _Producer(driver.Producer):
    """Never connects. Decisions and forwards go through `KafkaLog`, whose producer is idempotent and reports errors."""

    async def on_start(self) -> None:
        pass

    async def on_stop(self) -> None:
        pass

    async def flush(self) -> None:
        pass


class _Transport(driver.Transport):
    Consumer = _Consumer
    Producer = _Producer
