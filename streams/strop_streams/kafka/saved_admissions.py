"""Where each partition's reader stood at the last snapshot."""

from contextlib import suppress

from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.snapshots import Snapshots
from strop_streams.kafka.admission import Admission
from strop_streams.kafka.log import KafkaLog
from strop_streams.log import Positions
from strop_streams.snapshots import BadSnapshot, Manifest


def saved_admissions(log: KafkaLog, database: Database) -> tuple[dict[int, Admission], Positions]:
    """Raises StropError if the partition count or the first operator key has changed since."""
    snapshots, admissions, positions = Snapshots(database), {}, {}
    for partition in range(log.partitions):
        manifest = Manifest()
        with suppress(BadSnapshot):
            manifest = snapshots.manifest(partition)
        admissions[partition], positions[partition] = log.admission(partition, manifest.reader_state), manifest.offset
    return admissions, positions
