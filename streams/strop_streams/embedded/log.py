"""Both logs in one SQLite file that many processes append to. Events are stored a batch to a row."""

import sqlite3
import time
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import cramjam
from pydantic import ValidationError

from strop_schemas.decision import Decision
from strop_schemas.errors import StropError
from strop_schemas.events import AnyEvent
from strop_schemas.fields import cause_of
from strop_schemas.json_codec import agents_in
from strop_streams.embedded.log_file import DECISION_AGENT, LOG_VERSION, LogFile, checksum_of
from strop_streams.encoded_events import EncodedEvents, Segment, encoded
from strop_streams.log import (
    CHECKPOINT,
    ERASED_KEYS,
    Batch,
    OnDamage,
    Positions,
    Sealed,
    history_moved,
    warn_of_no_decision,
)

if TYPE_CHECKING:
    from strop_streams.known_events import KnownEvents

__all__ = ["LOG_VERSION", "PARTITION", "POLL_SECONDS", "SqliteLog"]

PARTITION = 0
POLL_SECONDS = 0.025
_BATCH_EVENTS = 80_000
_BATCH_BYTES = 20 * 2**20
_NEXT_SEGMENT = """
SELECT end, logged_at_ms, keys, lines, checksum FROM segments LEFT JOIN checksums USING (end)
WHERE end > ? ORDER BY end LIMIT 1
"""
_STAGING = """
DROP TABLE IF EXISTS temp.new_parts;
DROP TABLE IF EXISTS temp.new_segments;
DROP TABLE IF EXISTS temp.new_decisions;
CREATE TEMP TABLE new_parts (agent, kind, data);
CREATE TEMP TABLE new_segments (end INTEGER PRIMARY KEY, lines, checksum);
CREATE TEMP TABLE new_decisions (position INTEGER PRIMARY KEY, body);
"""
_FROM_STAGING = (
    "INSERT INTO sealed (agent, kind, data) SELECT * FROM new_parts ORDER BY rowid",
    "UPDATE segments SET lines = new.lines FROM new_segments AS new WHERE segments.end = new.end",
    "INSERT OR REPLACE INTO checksums SELECT end, checksum FROM new_segments",
    "UPDATE decisions SET body = new.body FROM new_decisions AS new WHERE decisions.position = new.position",
    f"UPDATE progress SET checkpoints = (SELECT count(*) FROM sealed WHERE kind = '{CHECKPOINT}')",
)


class SqliteLog:
    """A `Log` with one partition. Whoever can write the file is trusted, so nothing in it is signed."""

    seals_by_agent = True

    def __init__(self, home: Path) -> None:
        self.file = LogFile(home)
        self.path, self._db = self.file.path, self.file.db
        self._using, self._writing = self.file.using, self.file.writing
        self._known: KnownEvents | None = None
        self._known_end = 0
        self._erased: set[int] = set()
        self._erased_at = 0
        # What `append_new` wrote, by end, so that an ingest need not read it back to fold it.
        self._unread: dict[int, Segment] = {}

    def append(self, events: Sequence[AnyEvent]) -> Positions:
        segments = [Segment.of(events)] if events else []
        with self._writing():
            self._insert(self._without_erased(segments))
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
            segments = encoded(events).segments
            if (kept := self._without_erased(segments)) is not segments:
                events = EncodedEvents(list(kept))
            appended = self._insert(kept)
        with self._using():
            # Another process may have folded the older ones.
            learned = self._db.execute("SELECT learned FROM progress").fetchone()[0]
            self._unread = {end: it for end, it in self._unread.items() if end > learned} | appended
        return events

    def unread(self) -> EncodedEvents:
        """What `append_new` has kept in memory, until it is read or forgotten."""
        return EncodedEvents(list(self._unread.values()))

    def forget_unread(self) -> None:
        self._unread = {}

    def read(self, start: Positions, end: Positions) -> Iterator[Batch]:
        offset = max(start.get(PARTITION, 0), self.beginning(PARTITION)[0])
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
        wanted = "position > :position" if agent is None else f"position > :position AND {DECISION_AGENT} = :agent"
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

    def check_writable(self) -> None:
        self.file.check_writable()

    def close_segments(self) -> Positions:
        return self.ends()

    def partition_of(self, agent: str) -> int:
        return PARTITION

    def beginning(self, partition: int) -> tuple[int, bytes]:
        with self._using():
            return self._db.execute("SELECT beginning FROM progress").fetchone()[0], b""

    def seals(self) -> int:
        """A number that rises whenever the checkpoints change."""
        with self._using():
            return self._seals()

    def read_sealed(
        self, kind: str | None = None, partition: int | None = None, agent: str | None = None
    ) -> Iterator[Sealed]:
        count = f"SELECT checkpoints = (SELECT count(*) FROM sealed WHERE kind = '{CHECKPOINT}') FROM progress"
        with self._using():
            if not self._db.execute(count).fetchone()[0]:
                raise StropError(f"checkpoints are missing from {self.path}: restore it from a backup")
            whose = "?2 IS NULL" if agent is None else "agent = ?2"
            listing = f"SELECT position FROM sealed WHERE (?1 IS NULL OR kind = ?1) AND {whose} ORDER BY position"
            positions = self._db.execute(listing, (kind, agent)).fetchall()
        for position in positions:
            with self._using():
                row = self._db.execute("SELECT agent, kind, data FROM sealed WHERE position = ?", position).fetchone()
                if row is None:
                    raise history_moved()
                part = Sealed(row[0], row[1], _unpacked(row[2]))
            yield part

    def seal(
        self,
        parts: Iterable[Sealed],
        cut: Positions,
        agents: Collection[str] | None = None,
        rewrite: Callable[[Decision], Decision] | None = None,
    ) -> None:
        """Prepared in temporary tables, so that appends wait only while those are copied in.

        With `agents`, their lines are left blank, and the keys by which a repeat is known stay.
        """
        end = cut.get(PARTITION, 0)
        with self._using():
            self._db.executescript(_STAGING)
        for agent, kind, data in parts:
            self._stage("new_parts", agent, kind, _packed(data))
        if agents is not None:
            self._stage_segments_without(set(agents), end)
        if rewrite:
            self._stage_decisions(agents, rewrite)
        with self._writing():
            if agents is None:
                last = self._db.execute("SELECT max(end) FROM segments WHERE end <= ?", (end,)).fetchone()[0]
                # Checkpoints restored into an empty log take one offset, so that there is something to learn.
                beginning = (last or 0) if self._end() else 1
                for statement in ("DELETE FROM segments WHERE end <= ?", "DELETE FROM checksums WHERE end <= ?"):
                    self._db.execute(statement, (end,))
                self._db.execute("DELETE FROM sealed")
                self._db.execute("UPDATE progress SET beginning = max(beginning, ?)", (beginning,))
            else:
                self._db.executemany("DELETE FROM sealed WHERE agent = ?", [(agent,) for agent in agents])
            for statement in _FROM_STAGING:
                self._db.execute(statement)
        with self._using():
            self._db.executescript(_STAGING)
        self._unread = {}

    def close(self) -> None:
        self.file.close()

    def _stage(self, table: str, *values: object) -> None:
        with self._using():
            self._db.execute(f"INSERT INTO temp.{table} VALUES ({', '.join('?' * len(values))})", values)

    def _stage_segments_without(self, agents: set[str], end: int) -> None:
        offset = self.beginning(PARTITION)[0]
        while offset < end:
            offset, logged_at_ms, keys, segment = self._segment_after(offset)
            lines = segment.text.split(b"\n")[:-1]
            names = iter(agents_in([line for line in lines if line]))
            kept = [line if line and next(names) not in agents else b"" for line in lines]
            if kept != lines:
                packed = _packed(b"\n".join([*kept, b""]))
                self._stage("new_segments", offset, packed, checksum_of(logged_at_ms, keys, packed))

    def _stage_decisions(self, agents: Collection[str] | None, rewrite: Callable[[Decision], Decision]) -> None:
        position, query = 0, "SELECT position, body FROM decisions WHERE position > ? ORDER BY position LIMIT 1000"
        while True:
            with self._using():
                rows = self._db.execute(query, (position,)).fetchall()
            if not rows:
                return
            for position, body in rows:
                for decision in self._decisions_in([(position, body)], warn_of_no_decision):
                    if (agents is None or decision.agent in agents) and (new := rewrite(decision)) != decision:
                        self._stage("new_decisions", position, new.model_dump_json())

    def _decisions_in(self, rows: list[tuple[int, str]], on_damage: OnDamage) -> Iterator[Decision]:
        for position, body in rows:
            try:
                yield Decision.model_validate_json(body)
            except ValidationError as error:
                on_damage(f"row {position} of the decisions in {self.path}", cause_of(error))

    def _seals(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(position), 0) FROM sealed").fetchone()[0])

    def _without_erased(self, segments: Sequence[Segment]) -> Sequence[Segment]:
        """The fold would drop an erased run that is sent again, but its text would be back on the disk."""
        if (seals := self._seals()) != self._erased_at:
            parts = self._db.execute("SELECT data FROM sealed WHERE kind = ?", (ERASED_KEYS,))
            self._erased, self._erased_at = {int(key) for (it,) in parts for key in _unpacked(it).split()}, seals
        if not self._erased or all(self._erased.isdisjoint(array("Q", it.keys)) for it in segments):
            return segments
        keyed = (pair for it in segments for pair in zip(it.decoded(), array("Q", it.keys), strict=True))
        return encoded([event for event, key in keyed if key not in self._erased]).segments

    def _end(self) -> int:
        return int(
            self._db.execute("SELECT coalesce((SELECT max(end) FROM segments), beginning) FROM progress").fetchone()[0]
        )

    def _insert(self, segments: Sequence[Segment]) -> dict[int, Segment]:
        """Returns them by their ends."""
        end, now_ms, by_end = self._end(), time.time_ns() // 10**6, {}
        for segment in segments:
            by_end[end := end + segment.events] = segment
            lines = _packed(segment.text)
            self._db.execute("INSERT INTO segments VALUES (?, ?, ?, ?)", (end, now_ms, segment.keys, lines))
            checksum = checksum_of(now_ms, segment.keys, lines)
            self._db.execute("INSERT OR REPLACE INTO checksums VALUES (?, ?)", (end, checksum))
        return by_end

    def _segment_after(self, offset: int) -> tuple[int, int, bytes, Segment]:
        """Its end, when it was logged, its keys and its lines, blank ones included."""
        with self._using():
            if row := self._db.execute(_NEXT_SEGMENT, (offset,)).fetchone():
                end, logged_at_ms, keys, lines, checksum = row
                if not (segment := self._unread.pop(end, None)):
                    # A process of version 0.2.1 that is still running writes no checksum.
                    if checksum not in (None, checksum_of(logged_at_ms, keys, lines)):
                        where = f"offsets {offset} to {end - 1} of {self.path}"
                        raise StropError(
                            f"{where} are damaged, since their checksum is wrong: restore it from a backup"
                        )
                    segment = Segment.read(_unpacked(lines))
                if offset + segment.events == end:
                    return end, logged_at_ms, keys, segment
        if offset < self.beginning(PARTITION)[0]:
            raise history_moved()
        raise StropError(f"events are missing from {self.path} at offset {offset}: restore it from a backup")

    def _read_batch(self, start: int, limit: int) -> Batch:
        stored: list[tuple[int, int, Segment]] = []
        end, size = start, 0
        while end < limit and end - start < _BATCH_EVENTS and size < _BATCH_BYTES:
            end, time_ms, _, segment = self._segment_after(end)
            stored.append((end, time_ms, segment))
            size += len(segment.text)
        # Only an erasure leaves blank lines.
        may_have_gaps = self.seals() > 0
        segments: list[Segment] = []
        offsets: list[Sequence[int]] = []
        logged_at_ms: list[int] = []
        for offset, time_ms, segment in stored:
            offsets.append(range(offset - segment.events, offset))
            if may_have_gaps and (segment.text.startswith(b"\n") or b"\n\n" in segment.text):
                kept = {at: line for at, line in zip(offsets[-1], segment.text.split(b"\n"), strict=False) if line}
                segment, offsets[-1] = Segment(b"\n".join([*kept.values(), b""]), len(kept)), list(kept)
            if segment.events:
                segments.append(segment)
                logged_at_ms += [time_ms] * segment.events
        at = range(start, end) if len(logged_at_ms) == end - start else list(chain(*offsets))
        return Batch(PARTITION, EncodedEvents(segments), at, logged_at_ms, end)


def _packed(data: bytes) -> bytes:
    return bytes(cramjam.zstd.compress(data, level=1))


def _unpacked(frame: bytes) -> bytes:
    try:
        return bytes(cramjam.zstd.decompress(frame))
    except cramjam.DecompressionError as error:
        raise sqlite3.DatabaseError(error) from None
