"""Traces that arrive over many requests. What a reply acknowledges is on disk, here or in the log."""

import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from strop.importers.otlp.pieces import Piece
from strop.importers.otlp.trace import in_time_order, is_open, settle
from strop_schemas.errors import StropError
from strop_schemas.events import AnyEvent
from strop_schemas.events.rejection import Rejection

# How long after its last span a trace counts as whole, and how long it is remembered for late evaluations.
WHOLE_AFTER_SECONDS = 3_600
KEPT_SECONDS = 24 * 3_600
KEPT_SPANS = 1_000_000
SPANS_A_TRACE = 10_000

_ORIGIN = "OTLP over HTTP"
_TRACES_A_SWEEP = 500
_DECODER: msgspec.msgpack.Decoder[Piece] = msgspec.msgpack.Decoder(Piece)
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS pieces (trace_id TEXT, key TEXT, is_open INTEGER, body BLOB, UNIQUE (trace_id, key));
CREATE TABLE IF NOT EXISTS traces (trace_id TEXT PRIMARY KEY, seen_at REAL, is_open INTEGER, size INTEGER);
CREATE INDEX IF NOT EXISTS by_age ON traces (seen_at, size);
CREATE INDEX IF NOT EXISTS open_by_age ON traces (seen_at) WHERE is_open;
"""


class HeldTraces:
    """Events reach the log before the file changes. After a crash between the two they repeat, with the same ids.

    Safe to share between threads. A call raises StropError if it fails, and may then be repeated.
    """

    def __init__(
        self, path: Path, append: Callable[[Sequence[AnyEvent]], object], clock: Callable[[], float] = time.time
    ) -> None:
        self._path, self._append, self._clock = path, append, clock
        self._lock = threading.Lock()
        with self._using():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False)
            self._db.executescript(_SCHEMA)

    def add(self, pieces: Sequence[Piece | Rejection]) -> None:
        """Keep the pieces, and log the events that they complete."""
        traces: defaultdict[str, list[Piece]] = defaultdict(list)
        with self._logging() as events:
            for piece in pieces:
                if isinstance(piece, Rejection):
                    events.append(piece)
                else:
                    traces[piece.trace_id].append(piece)
            for trace_id, new in traces.items():
                events += self._add(trace_id, new)

    def sweep(self) -> None:
        """Decide what has waited long enough, and forget the oldest traces."""
        while self._sweep_some():
            pass

    def close(self) -> None:
        with self._using():
            self._db.close()

    def _add(self, trace_id: str, new: list[Piece]) -> list[AnyEvent]:
        rows = [(trace_id, piece.key, is_open(piece), msgspec.msgpack.encode(piece)) for piece in new]
        added = self._db.executemany("INSERT OR IGNORE INTO pieces VALUES (?, ?, ?, ?)", rows).rowcount
        has_open = any(map(is_open, new))
        ((waits, size),) = self._db.execute(
            "INSERT INTO traces VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
            " SET seen_at = ?2, is_open = is_open OR ?3, size = size + ?4 RETURNING is_open, size",
            (trace_id, self._clock(), has_open, added),
        )
        events = self._settle(trace_id, is_final=False) if waits else []
        if size > SPANS_A_TRACE:
            forgotten = self._db.execute(
                "DELETE FROM pieces WHERE rowid IN"
                " (SELECT rowid FROM pieces WHERE trace_id = ? AND NOT is_open ORDER BY rowid LIMIT ?)",
                (trace_id, size - SPANS_A_TRACE),
            ).rowcount
            self._db.execute("UPDATE traces SET size = size - ? WHERE trace_id = ?", (forgotten, trace_id))
        return events

    def _settle(self, trace_id: str, is_final: bool) -> list[AnyEvent]:
        rows = self._db.execute("SELECT key, is_open, body FROM pieces WHERE trace_id = ?", (trace_id,)).fetchall()
        waiting = {key for key, waits, _ in rows if waits}
        events, decided = [], []
        for key, event in settle((_DECODER.decode(body) for *_, body in rows), is_final, _ORIGIN):
            if event and (key is None or key in waiting):
                events.append(event)
            if key in waiting:
                decided.append((trace_id, key))
        self._db.executemany("UPDATE pieces SET is_open = 0 WHERE trace_id = ? AND key = ?", decided)
        if len(decided) == len(waiting):
            self._db.execute("UPDATE traces SET is_open = 0 WHERE trace_id = ?", (trace_id,))
        return events

    def _sweep_some(self) -> bool:
        now = self._clock()
        with self._logging() as events:
            query = "SELECT trace_id FROM traces WHERE is_open AND seen_at < ? LIMIT ?"
            whole = self._db.execute(query, (now - WHOLE_AFTER_SECONDS, _TRACES_A_SWEEP)).fetchall()
            for (trace_id,) in whole:
                events += self._settle(trace_id, is_final=True)
            (excess,) = self._db.execute("SELECT total(size) - ? FROM traces", (KEPT_SPANS,)).fetchone()
            query = "SELECT trace_id, seen_at, is_open, size FROM traces ORDER BY seen_at LIMIT ?"
            for trace_id, seen_at, waits, size in self._db.execute(query, (10 * _TRACES_A_SWEEP,)).fetchall():
                if excess <= 0 and seen_at >= now - KEPT_SECONDS:
                    break
                events += self._settle(trace_id, is_final=True) if waits else []
                self._db.execute("DELETE FROM pieces WHERE trace_id = ?", (trace_id,))
                self._db.execute("DELETE FROM traces WHERE trace_id = ?", (trace_id,))
                excess -= size
                whole.append(trace_id)
        return len(whole) >= _TRACES_A_SWEEP

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            raise StropError(f"cannot use {self._path}: {error}") from None

    @contextmanager
    def _logging(self) -> Iterator[list[AnyEvent]]:
        """A transaction, which commits once the events put in the list are durable."""
        with self._using(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            events: list[AnyEvent] = []
            yield events
            if events:
                self._append(in_time_order(events))
