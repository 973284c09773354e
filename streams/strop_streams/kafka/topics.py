"""Creates Strop's topics, and refuses ones that could lose or misplace events."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, TopicAuthorizationFailedError, for_code

from strop_schemas import limits
from strop_schemas.errors import StropError
from strop_streams.settings import Settings

MAX_BATCH_BYTES = 2 * limits.RECORD_BYTES
_KEEP_EVERYTHING = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Kafka frees whole segments only, so this is how long deleted records can stay on disk.
SEGMENT_MS = str(24 * 3_600_000)
# For the moment in which an erasure has new segments started.
BRIEF_SEGMENT_MS = "1000"
_SET_ON_THE_TOPIC = 1


class Setting(NamedTuple):
    value: str
    is_inherited: bool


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


async def topic_settings(admin: Any, topic: str) -> dict[str, Setting]:
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    ((code, _, _, _, entries),) = response.resources
    if code == TopicAuthorizationFailedError.errno:
        raise StropError(f"cannot check that {topic} keeps its history: grant DescribeConfigs on it")
    if code:
        raise for_code(code)(topic)
    return {name: Setting(value, source != _SET_ON_THE_TOPIC) for name, value, _, source, *_ in entries}


async def require_unlimited_retention(admin: Any, topics: Sequence[str]) -> None:
    found = {topic: await topic_settings(admin, topic) for topic in topics}
    unsafe = [
        f"{topic} has {name}={settings[name].value}, and would lose history: set it to {value}"
        for topic, settings in found.items()
        for name, value in _KEEP_EVERYTHING.items()
        if name in settings and settings[name].value != value
    ]
    if unsafe:
        raise StropError("; ".join(unsafe))


async def describe_durability(admin: Any, topic: str) -> str:
    """Raises StropError if one broker's power cut could lose acknowledged records, or replicas are behind."""
    (description,), settings = await admin.describe_topics([topic]), await topic_settings(admin, topic)
    if settings.get("segment.ms", [""])[0] == BRIEF_SEGMENT_MS:
        raise StropError(f"an erasure was interrupted, and left {topic} starting a file every second: run it again")
    replicas = min(len(it["replicas"]) for it in description["partitions"])
    if behind := [it["partition"] for it in description["partitions"] if len(it["isr"]) < len(it["replicas"])]:
        raise StropError(f"{len(behind)} partitions of {topic} have a replica that is down or behind")
    if settings.get("unclean.leader.election.enable", [""])[0] == "true" and replicas > 1:
        raise StropError(f"{topic} may elect a leader that lacks records: set unclean.leader.election.enable=false")
    if min(replicas, int(settings["min.insync.replicas"].value)) > 1:
        return f"{replicas} replicas in sync"
    if settings.get("flush.messages", [""])[0] == "1":
        return f"{replicas} {'replicas' if replicas > 1 else 'replica'}, flushed to disk at each write"
    raise StropError(
        f"{topic} acknowledges records that only one broker's memory holds, so a power cut would lose them: "
        "set flush.messages=1, or use three replicas with min.insync.replicas=2"
    )


async def ensure_log_topics(admin: Any, settings: Settings) -> int:
    """Returns the partition count, which both topics share so that a change to one shows."""
    names = [settings.events_topic, settings.decisions_topic]
    events, decisions = await ensure_topics(admin, names, settings.partitions)
    if events != decisions and not settings.original_partitions:
        raise partitions_changed(names[events < decisions], min(events, decisions), max(events, decisions))
    return events


async def ensure_topics(admin: Any, names: Sequence[str], partitions: int) -> list[int]:
    """Returns their partition counts. A missing one gets as many as another of them has, or else `partitions`."""
    while len(counts := await _partition_counts(admin, names)) < len(names):
        replicas = min(3, len((await admin.describe_cluster())["brokers"]))
        count, config = next(iter(counts.values()), partitions), _new_topic_settings(replicas)
        missing = [NewTopic(name, count, replicas, topic_configs=config) for name in names if name not in counts]
        for name, code, *_ in (await admin.create_topics(missing)).topic_errors:
            if code == TopicAuthorizationFailedError.errno:
                raise StropError(f"Kafka's ACLs let this user neither see nor create the topic {name}")
            if code not in (0, TopicAlreadyExistsError.errno):
                raise StropError(f"Kafka refused to create the topic {name}: {for_code(code).message}")
        await asyncio.sleep(0.1)
    return [counts[name] for name in names]


def _new_topic_settings(replicas: int) -> dict[str, str]:
    # A broker does not flush by itself, so an acknowledged record needs either a second copy or a flush.
    durable = {"min.insync.replicas": "2"} if replicas >= 3 else {"min.insync.replicas": "1", "flush.messages": "1"}
    return _KEEP_EVERYTHING | durable | {"max.message.bytes": str(MAX_BATCH_BYTES), "segment.ms": SEGMENT_MS}


async def _partition_counts(admin: Any, names: Sequence[str]) -> dict[str, int]:
    # All topics are listed, because asking for one by name can make a broker create it with the wrong settings.
    topics = await admin.describe_topics()
    return {it["topic"]: len(it["partitions"]) for it in topics if it["topic"] in names and it["partitions"]}
