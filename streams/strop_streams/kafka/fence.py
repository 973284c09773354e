"""Keeps a worker that was frozen, or cut off, from writing what an erasure has removed meanwhile."""

import time
from typing import TYPE_CHECKING

from strop_streams.clickhouse.database import Database
from strop_streams.kafka.log import KafkaLog
from strop_streams.log import Positions

if TYPE_CHECKING:
    import pyarrow as pa

# Far shorter than it takes another worker to get a partition.
_TRUSTED_SECONDS = 1


class Overtaken(Exception):
    """The topic no longer holds events whose output this worker has yet to write."""


class FencedDatabase(Database):
    """An erasure deletes its events from the topic before it rewrites the tables, so the topic's start gives it away.

    A freeze may fall between the check and an insert. Whoever catches Overtaken must therefore mend the tables.
    """

    def __init__(self, database: Database, log: KafkaLog) -> None:
        super().__init__(database._connections)
        self._log, self._checked_at = log, 0.0
        # For each partition, the offset before which all output has been written.
        self.written: Positions = {}

    def check(self) -> None:
        # Not the monotonic clock, which stands still while a machine is suspended.
        if self.written and abs((now := time.time()) - self._checked_at) > _TRUSTED_SECONDS:
            starts = self._log.starts()
            if any(offset < starts[partition] for partition, offset in dict(self.written).items()):
                raise Overtaken
            self._checked_at = now

    def insert(self, table: str, rows: "pa.Table") -> None:
        self.check()
        super().insert(table, rows)
