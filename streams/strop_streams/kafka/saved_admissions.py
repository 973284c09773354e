"""Where each partition's reader stood at the last snapshot."""

from contextlib import suppress

from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.snapshots import Snapshots
from strop_streams.kafka.admission import Admission
from strop_streams.kafka.log import KafkaLog
from strop_streams.log import Positions
from strop_streams.snapshots import BadSnapshot


def saved_admissions(log: KafkaLog, database: Database) -> tuple[dict[int, Admission], Positions]:
    """Raises StropError if the partition count or the first operator key has changed since."""
    snapshots, (admissions, positions) = Snapshots(database), log.admissions_at_beginning(range(log.partitions))
    for partition in range(log.partitions):
        with suppress(BadSnapshot):
            if (saved := snapshots.manifest(partition)).offset > positions[partition]:
                admissions[partition], positions[partition] = log.admission(partition, saved.reader_state), saved.offset
    return admissions, positions
