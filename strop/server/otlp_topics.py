"""Takes OTLP from the topics that the OpenTelemetry Collector's Kafka exporter writes, as if it had been posted."""

import threading

from strop.importers.otlp.held_traces import HeldTraces
from strop.importers.otlp.reading import read_message
from strop_streams.settings import Settings


def follow_otlp_topics(settings: Settings, traces: HeldTraces, stop: threading.Event) -> None:
    from strop_streams.kafka.group_reader import read_in_group

    def hold(messages: list[tuple[bytes, str]]) -> None:
        traces.add([piece for value, origin in messages for piece in read_message(value, origin)])

    topics = (settings.otlp_topics or "").replace(",", " ").split()
    read_in_group(settings, topics, f"{settings.topic_prefix}.otlp", hold, stop)
