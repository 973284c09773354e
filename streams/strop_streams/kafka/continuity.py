"""Notices a topic that has lost its newest records, as after a power cut, even once others have taken their offsets."""

from collections.abc import Iterable

from strop_schemas.errors import StropError
from strop_streams.clickhouse.database import Database
from strop_streams.kafka.admission import Landmark, landmark_of
from strop_streams.kafka.log import KafkaLog
from strop_streams.kafka.saved_admissions import saved_admissions

_NEWEST_ROW = """
SELECT log_offset, toUnixTimestamp64Milli(logged_at) AS time_ms FROM run_rows
WHERE log_partition = {partition:UInt16} ORDER BY log_offset DESC LIMIT 1
"""


class LostRecords(StropError):
    pass


def require_continuity(log: KafkaLog, database: Database) -> None:
    """Raises LostRecords unless the log still holds the last records that the snapshots and the rows came from."""
    admissions, _ = saved_admissions(log, database)
    require_landmarks(log, {partition: it.last for partition, it in admissions.items() if it.last})
    require_landmarks(log, newest_rows(database, admissions))


def newest_rows(database: Database, partitions: Iterable[int]) -> dict[int, Landmark]:
    """Rows are written more often than snapshots, so they remember records that no snapshot does."""
    return {
        partition: Landmark(**row)
        for partition in partitions
        for row in database.query(_NEWEST_ROW, partition=partition)
    }


def require_landmarks(log: KafkaLog, landmarks: dict[int, Landmark]) -> None:
    """Raises LostRecords unless each of these records is still in its place, or was deleted from the start."""
    starts, ends = log.starts(), log.ends()
    kept = {partition: it for partition, it in landmarks.items() if it.log_offset >= starts[partition]}
    offsets = {partition: it.log_offset for partition, it in kept.items() if it.log_offset < ends[partition]}
    found = log.transport.records_at(log.events_topic, offsets)
    for partition, landmark in kept.items():
        if partition not in found or landmark_of(found[partition]) != landmark:
            raise LostRecords(
                f"{log.events_topic} has lost records that were learned: offset {landmark.log_offset} of partition "
                f"{partition} is gone or holds another, as after a broker's power cut. Restore the topic, or send "
                "the lost events again and run `strop rebuild`"
            )
