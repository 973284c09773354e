"""Reads topics that others own, at least once, sharing them with the other readers of a consumer group."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing

from aiokafka import AIOKafkaConsumer

from strop_streams.kafka.connection import Connection, client_options
from strop_streams.kafka.transport import CONSUMER_OPTIONS
from strop_streams.settings import Settings

_RECORDS_A_FETCH = 200

# Each record's value, and where it lies.
Handler = Callable[[list[tuple[bytes, str]]], None]


def read_in_group(
    settings: Settings, topics: Sequence[str], group: str, handle: Handler, stop: threading.Event
) -> None:
    """Commits once `handle` has returned. A new group starts at the oldest record."""
    options = client_options(settings) | CONSUMER_OPTIONS | {"auto_offset_reset": "earliest", "group_id": group}
    with closing(Connection(settings)) as connection:
        consumer = connection.start(lambda: AIOKafkaConsumer(*topics, **options, metadata_max_age_ms=10_000))
        while not stop.is_set():
            if fetched := connection.call(consumer.getmany(timeout_ms=500, max_records=_RECORDS_A_FETCH)):
                # Once the worker's driver is loaded, a record does not name its own topic and partition.
                records = [(source, record) for source, records in fetched.items() for record in records]
                handle([(it.value or b"", f"{at.topic} {at.partition}:{it.offset}") for at, it in records])
                connection.call(consumer.commit({it: records[-1].offset + 1 for it, records in fetched.items()}))
