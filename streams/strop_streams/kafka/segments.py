"""Kafka frees a segment file only when all of it lies before the deleted offset. So an erasure starts new ones."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import for_code

from strop_schemas.errors import StropError
from strop_streams.kafka.topics import BRIEF_SEGMENT_MS, SEGMENT_MS, topic_settings
from strop_streams.kafka.transport import Transport

# A broker's defaults: it looks for such segments every five minutes, and removes their files a minute later.
UNTIL_FREED = timedelta(minutes=6)


@contextmanager
def new_segments(transport: Transport, topics: Sequence[str]) -> Iterator[None]:
    """A record written within the block shares no segment with one from before it."""
    usual = {}
    try:
        for topic in topics:
            usual[topic] = _set_segment_ms(transport, topic, BRIEF_SEGMENT_MS)
        # Long enough for the brokers to have the setting, and for every open segment to be older than it.
        time.sleep(2 * int(BRIEF_SEGMENT_MS) / 1000)
        yield
    finally:
        for topic, value in usual.items():
            _set_segment_ms(transport, topic, SEGMENT_MS if value == BRIEF_SEGMENT_MS else value)


def _set_segment_ms(transport: Transport, topic: str, value: str) -> str:
    """Returns what it was. aiokafka can only replace all of a topic's settings, so the others are sent again."""
    settings = transport.ask(lambda: topic_settings(transport.admin, topic))
    own = {name: it.value for name, it in settings.items() if not it.is_inherited} | {"segment.ms": value}
    resource = ConfigResource(ConfigResourceType.TOPIC, topic, own)
    (response,) = transport.ask(lambda: transport.admin.alter_configs([resource]))
    for code, *_ in response.resources:
        if code:
            cause = for_code(code).message
            raise StropError(f"erasing needs AlterConfigs on {topic}, to lower segment.ms for a moment: {cause}")
    return settings["segment.ms"].value
