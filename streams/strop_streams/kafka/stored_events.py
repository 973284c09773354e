"""Which events a Kafka store holds: those in its tables and checkpoints, and those that workers have yet to learn."""

from collections.abc import Sequence
from operator import attrgetter

from xxhash import xxh3_64_intdigest

from strop_schemas.events import AnyEvent
from strop_streams.checkpoints.ids import SealedIds
from strop_streams.clickhouse.database import Database
from strop_streams.event_keys import event_keys
from strop_streams.kafka.log import KafkaLog
from strop_streams.kafka.saved_admissions import saved_admissions
from strop_streams.known_events import KnownEvents

_OF_AGENTS = "WHERE xxh3(agent) IN {agents:Array(UInt64)}"
_KEYS = f"""
    SELECT run_key FROM run_rows {_OF_AGENTS}
    UNION ALL SELECT event_key FROM event_rows {_OF_AGENTS}
    UNION ALL SELECT event_key FROM rejection_rows {_OF_AGENTS}
"""
_AGENTS_A_QUERY = 2_000


class StoredEvents:
    """Reads an agent's keys when it first appears. What others append meanwhile is left to the fold to drop."""

    def __init__(self, log: KafkaLog, database: Database) -> None:
        self._log, self._database = log, database
        self._known, self._sealed = KnownEvents(), SealedIds(log)
        self._agents: set[str] = set()
        admissions, saved = saved_admissions(log, database)
        for batch in log.read_admitted(admissions, saved, log.ends()):
            self._known.add(event_keys(batch.events).tobytes())

    def append_new(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        agents = set(map(attrgetter("agent"), events)) - self._agents
        hashes = [xxh3_64_intdigest(agent.encode()) for agent in agents]
        for start in range(0, len(hashes), _AGENTS_A_QUERY):
            self._known.add(
                self._database.fetch(_KEYS, "RowBinary", {"agents": hashes[start : start + _AGENTS_A_QUERY]})
            )
        self._agents |= agents
        # After the tables, since a prune seals what it will then delete from them.
        events = self._sealed.unknown(events)
        events, keys = self._known.unknown(events, event_keys(events).tobytes())
        self._log.append(events)
        self._known.add(keys)
        return events
