"""Creates the two topics, and refuses ones that could lose or misplace events."""

import asyncio
from typing import Any

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code

from strop_schemas import limits
from strop_schemas.errors import StropError
from strop_streams.settings import Settings

MAX_BATCH_BYTES = 2 * limits.RECORD_BYTES
TOPIC_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "max.message.bytes": str(MAX_BATCH_BYTES),
}


def partitions_changed(topic: str, before: int, now: int) -> StropError:
    return StropError(
        f"{topic} had {before} partitions and now has {now}, which would part agents from their history. "
        f"Export the store with STROP_ORIGINAL_PARTITIONS={before}, and ingest that under a new STROP_TOPIC_PREFIX"
    )


def history_is_gone(topic: str) -> StropError:
    return StropError(
        f"records that Strop needs were deleted from {topic}. "
        "Restore the topic from a backup, or ingest an export under a new STROP_TOPIC_PREFIX"
    )


async def unsafe_settings(admin: Any, settings: Settings) -> list[str]:
    """Each setting by which a topic would drop records."""
    names = [settings.events_topic, settings.decisions_topic]
    responses = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in names])
    return [
        f"{topic} has {name}={value}, and would lose history: set it to {TOPIC_CONFIG[name]}"
        for response in responses
        for _, _, _, topic, entries in response.resources
        for name, value, *_ in entries
        if name.startswith(("cleanup.policy", "retention.")) and value != TOPIC_CONFIG.get(name, value)
    ]


async def ensure_topics(admin: Any, settings: Settings) -> int:
    """Returns the partition count, which both topics share so that a change to one shows."""
    names = [settings.events_topic, settings.decisions_topic]
    while len(counts := await _partition_counts(admin, names)) < len(names):
        replicas = min(3, len((await admin.describe_cluster())["brokers"]))
        config = TOPIC_CONFIG | {"min.insync.replicas": str(max(1, replicas - 1))}
        count = next(iter(counts.values()), settings.partitions)
        missing = [NewTopic(name, count, replicas, topic_configs=config) for name in names if name not in counts]
        for name, code, *_ in (await admin.create_topics(missing)).topic_errors:
            if code not in (0, TopicAlreadyExistsError.errno):
                raise StropError(f"Kafka refused to create the topic {name}: {for_code(code).message}")
        await asyncio.sleep(0.1)
    events, decisions = (counts[name] for name in names)
    if events != decisions and not settings.original_partitions:
        raise partitions_changed(names[events < decisions], min(events, decisions), max(events, decisions))
    return events


async def _partition_counts(admin: Any, names: list[str]) -> dict[str, int]:
    # All topics are listed, because asking for one by name can make a broker create it with the wrong settings.
    topics = await admin.describe_topics()
    return {it["topic"]: len(it["partitions"]) for it in topics if it["topic"] in names and it["partitions"]}
