"""What the embedded store and the one on Kafka both offer to commands and the server."""

import getpass
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

import msgspec

from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent, Event
from strop_streams.log import Log, Positions, backlog
from strop_streams.settings import Settings

if TYPE_CHECKING:
    from strop_streams.clickhouse.database import Database, Row

# Told how many events are still to be learned.
OnProgress = Callable[[int], None]

_IDS_A_QUERY = 300


class Store(ABC):
    """Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def log(self) -> Log: ...

    @abstractmethod
    def database(self) -> AbstractContextManager["Database"]:
        """Keep the block short: with the embedded store, other processes wait for it."""

    def pack(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        """The events in the form in which they best wait for `append_new`. It does not share the sequence given."""
        return list(events)

    @abstractmethod
    def append_new(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        """Append, and return, the events whose ids are not stored yet, however old."""

    @abstractmethod
    def learn(self, on_progress: OnProgress | None = None) -> None:
        """Return once every event in the log now is learned and queryable: fold them, or wait for the workers."""

    @abstractmethod
    def refresh(self) -> None:
        """Do any folding that is left to readers. Call it before a command's first query."""

    @abstractmethod
    def close(self) -> None: ...

    def lag(self) -> int:
        """How many logged events are not learned and queryable yet."""
        return backlog(self.log.learned(), self.log.ends())

    @abstractmethod
    def rebuild(self, on_progress: OnProgress | None = None) -> None:
        """Make the tables and snapshots again from the log, beside the present ones, and then swap them in."""

    def maintenance(self) -> AbstractContextManager[object]:
        """Held by a rebuild, an erasure or retention, which must not overlap."""
        return nullcontext()

    def database_for_long_writes(self) -> AbstractContextManager["Database"]:
        """As `database`, for work under `maintenance` that other processes should not wait for."""
        return self.database()

    def purge(self) -> None:
        """Remove what the store's own files still hold of deleted data."""
        return

    def stream(self, lines: Callable[[], Iterator[bytes]]) -> Iterator[bytes]:
        """The lines of a query that may be slow, large or slowly read, without holding up the fold.

        `lines` takes its database from `database`, and may be called more than once.
        """
        return lines()

    def query(self, sql: str, /, **parameters: Any) -> list["Row"]:
        """Rows as JSON values. Users' text goes in parameters, named in the SQL as `{agent:String}`."""
        with self.database() as database:
            return database.query(sql, **parameters)

    def submit(self, events: Sequence[Event]) -> list[Decision]:
        """Log an operator's events, stamped with who and when, and return the decisions that they led to.

        Raises BadEvent with the cause if the fold refused one; the others stand.
        """
        stamp = {"by": getpass.getuser(), "timestamp": datetime.now(UTC)}
        events = [
            event.model_copy(
                update={"event_id": event.event_id or uuid.uuid4().hex}
                | {name: value for name, value in stamp.items() if getattr(event, name) is None}
            )
            for event in events
        ]
        self.log.append(events)
        self.learn()
        ids = [event.event_id for event in events]
        for refusal in self.refusals(ids):
            raise BadEvent(refusal["cause"])
        own = f"event_id IN {{ids:Array(String)}} AND type IN {sorted({event.type for event in events})}"
        return self.decisions(f"(agent, place) IN (SELECT agent, place FROM events WHERE {own})", ids)

    def refusals(self, event_ids: Sequence[str]) -> list["Row"]:
        """The rows of `rejected_events` for those of these events that the fold did not accept."""
        # A worker that does not accept an event's signature keeps its id but not its type.
        return self._query_ids(
            """WITH accepted AS (SELECT agent, type, event_id FROM event_rows WHERE event_id IN {ids:Array(String)})
            SELECT origin, cause, raw, agent, event_id FROM rejection_rows FINAL
            WHERE event_id IN {ids:Array(String)} AND if(
                type = 'rejected',
                startsWith(origin, {topic:String}) AND event_id NOT IN (SELECT event_id FROM accepted),
                (agent, type, event_id) NOT IN (SELECT * FROM accepted)
            )""",
            event_ids,
            topic=f"{self.settings.events_topic} ",
        )

    def decisions(self, condition: str, ids: Sequence[str]) -> list[Decision]:
        """The decisions that meet an SQL condition on the parameter `ids`."""
        rows = self._query_ids(f"SELECT * FROM decisions WHERE {condition} ORDER BY agent, seq", ids)
        return [Decision(**row | {"evidence": msgspec.json.decode(row["evidence"])}) for row in rows]

    def _until_learned(self, on_progress: OnProgress | None) -> Iterator[tuple[Positions, int, float]]:
        """While events that are in the log now are not learned: its end, how many, and the seconds with no progress."""
        goal, last_left, last_change = self.log.ends(), None, time.monotonic()
        while left := backlog(self.log.learned(), goal):
            if on_progress:
                on_progress(left)
            if left != last_left:
                last_left, last_change = left, time.monotonic()
            yield goal, left, time.monotonic() - last_change

    def _query_ids(self, sql: str, ids: Sequence[str], **parameters: Any) -> list["Row"]:
        starts = range(0, len(ids), _IDS_A_QUERY)
        return [
            row
            for start in starts
            for row in self.query(sql, ids=list(ids[start : start + _IDS_A_QUERY]), **parameters)
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
