"""Both logs in one SQLite file that many processes append to. Events are stored a batch to a row."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import cramjam
from filelock import FileLock
from pydantic import ValidationError

from strop_schemas.decision import Decision
from strop_schemas.errors import StropError
from strop_schemas.events import AnyEvent
from strop_schemas.fields import cause_of
from strop_streams.encoded_events import EncodedEvents, Segment, encoded
from strop_streams.log import Batch, OnDamage, Positions, warn_of_no_decision

if TYPE_CHECKING:
    from strop_streams.known_events import KnownEvents

LOG_VERSION = 1
PARTITION = 0
_BATCH_EVENTS = 20_000
_BATCH_BYTES = 16 * 2**20
_BUSY_SECONDS = 120
POLL_SECONDS = 0.025
_DECISION_AGENT = "CASE WHEN json_valid(body) THEN json_extract(body, '$.agent') END"

_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
BEGIN;
-- `lines` is JSON Lines in a Zstandard frame; `end` is the offset after its last event.
CREATE TABLE segments (end INTEGER PRIMARY KEY, logged_at_ms INTEGER NOT NULL, keys BLOB NOT NULL, lines BLOB NOT NULL);
CREATE TABLE decisions (position INTEGER PRIMARY KEY, decision_id TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
CREATE INDEX decisions_by_agent ON decisions ({_DECISION_AGENT});
CREATE TABLE progress (learned INTEGER NOT NULL);
INSERT INTO progress VALUES (0);
PRAGMA user_version = {LOG_VERSION};
COMMIT;
"""


class SqliteLog:
    """A `Log` with one partition. Whoever can write the file is trusted, so nothing in it is signed."""

    def __init__(self, home: Path) -> None:
        self.path = home / "log.sqlite"
        self._lock = threading.Lock()
        self._known: KnownEvents | None = None
        self._known_end = 0
        # What `append_new` last wrote, by end, so that an ingest need not read it back to fold it.
        self._unread: dict[int, Segment] = {}
        with self._using():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            # SQLite does not wait for other processes when it switches a new file to WAL.
            with FileLock(home / "create.lock"):
                (version,) = self._db.execute("PRAGMA user_version").fetchone()
                if version == 0:
                    self._db.executescript(_SCHEMA)
            self._db.execute("PRAGMA synchronous = FULL")
        if version > LOG_VERSION:
            raise StropError(f"{self.path} has format {version}, and this Strop reads up to {LOG_VERSION}: upgrade")

    def append(self, events: Sequence[AnyEvent]) -> Positions:
        segments = [Segment.of(events)] if events else []
        with self._writing():
            self._insert(segments)
            return {PARTITION: self._end()}

    def append_new(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        """Append, and return, the events whose ids are not in the log. Exact even if others append at once."""
        from strop_streams.known_events import KnownEvents  # NumPy, which an agent's client does without

        events = encoded(events)
        keys = b"".join(segment.keys for segment in events.segments)
        with self._writing():
            self._known = self._known or KnownEvents()
            stored = self._db.execute("SELECT keys FROM segments WHERE end > ?", (self._known_end,))
            while rows := stored.fetchmany(1_000):
                self._known.add(b"".join(row[0] for row in rows))
            self._known_end = self._end()
            events, _ = self._known.unknown(events, keys)
            appended = self._insert(encoded(events).segments)
        self._unread = appended
        return events

    def read(self, start: Positions, end: Positions) -> Iterator[Batch]:
        offset = start.get(PARTITION, 0)
        while offset < end.get(PARTITION, 0):
            batch = self._read_batch(offset, end[PARTITION])
            offset = batch.end
            yield batch

    def ends(self) -> Positions:
        with self._using():
            return {PARTITION: self._end()}

    def learned(self) -> Positions:
        with self._using():
            return {PARTITION: self._db.execute("SELECT learned FROM progress").fetchone()[0]}

    def mark_learned(self, positions: Positions) -> None:
        with self._writing():
            self._db.execute("UPDATE progress SET learned = ?", (positions[PARTITION],))

    def append_decisions(self, decisions: Sequence[Decision]) -> None:
        rows = [(decision.decision_id, decision.model_dump_json()) for decision in decisions]
        with self._writing():
            self._db.executemany("INSERT OR IGNORE INTO decisions (decision_id, body) VALUES (?, ?)", rows)

    def read_decisions(
        self, start: Positions, agent: str | None = None, wait: float = 0, on_damage: OnDamage = warn_of_no_decision
    ) -> Iterator[tuple[list[Decision], Positions]]:
        position, deadline = start.get(PARTITION, 0), time.monotonic() + wait
        wanted = "position > :position" if agent is None else f"position > :position AND {_DECISION_AGENT} = :agent"
        query = f"SELECT position, body FROM decisions WHERE {wanted} ORDER BY position LIMIT 1000"
        while True:
            with self._using():
                rows = self._db.execute(query, {"position": position, "agent": agent}).fetchall()
            if rows:
                position, deadline = rows[-1][0], 0
                yield list(self._decisions_in(rows, on_damage)), {PARTITION: position}
            elif time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
            else:
                return

    def close(self) -> None:
        with self._using():
            self._db.close()

    def _decisions_in(self, rows: list[tuple[int, str]], on_damage: OnDamage) -> Iterator[Decision]:
        for position, body in rows:
            try:
                yield Decision.model_validate_json(body)
            except ValidationError as error:
                on_damage(f"row {position} of the decisions in {self.path}", cause_of(error))

    def _end(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(end), 0) FROM segments").fetchone()[0])

    def _insert(self, segments: Sequence[Segment]) -> dict[int, Segment]:
        """Returns them by their ends."""
        end, now_ms, by_end = self._end(), time.time_ns() // 10**6, {}
        for segment in segments:
            by_end[end := end + segment.events] = segment
            lines = bytes(cramjam.zstd.compress(segment.text, level=1))
            self._db.execute("INSERT INTO segments VALUES (?, ?, ?, ?)", (end, now_ms, segment.keys, lines))
        return by_end

    def _read_batch(self, start: int, limit: int) -> Batch:
        segments: list[Segment] = []
        logged_at_ms: list[int] = []
        offset, size = start, 0
        while offset < limit and offset - start < _BATCH_EVENTS and size < _BATCH_BYTES:
            with self._using():
                query = "SELECT end, logged_at_ms, lines FROM segments WHERE end > ? ORDER BY end LIMIT 1"
                row = self._db.execute(query, (offset,)).fetchone()
                segment = row and self._unread.pop(row[0], None)
                if row and not segment:
                    segment = Segment.read(bytes(cramjam.zstd.decompress(row[2])))
            if not row or offset + segment.events != row[0]:
                raise StropError(f"events are missing from {self.path} at offset {offset}: restore it from a backup")
            segments.append(segment)
            logged_at_ms += [row[1]] * segment.events
            offset, size = row[0], size + len(segment.text)
        return Batch(PARTITION, EncodedEvents(segments), range(start, offset), logged_at_ms, offset)

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError, cramjam.DecompressionError) as error:
            raise StropError(f"cannot use the log {self.path}: {error}") from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._using(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield
