"""Traces that arrive over many requests. What a reply acknowledges is on disk, here or in the log."""

import json
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import msgspec
from xxhash import xxh3_64_intdigest

from strop.app.core import Caller
from strop.app.roles import Role as SenderRole
from strop.importers.otlp.reading import Piece, Score, refusal
from strop.importers.otlp.trace import (
    TracesWithoutRuns,
    has_no_run,
    in_time_order,
    is_open,
    settle,
    without_repeated_calls,
)
from strop_schemas.errors import StropError
from strop_schemas.events import AnyEvent
from strop_schemas.events.rejection import Rejection
from strop_schemas.run import Run
from strop_schemas.spans.prices import check_own_prices
from strop_schemas.spans.step import Role, Step, Usage

# How long after its last span a trace counts as whole, and how long it is remembered for late evaluations.
WHOLE_AFTER_SECONDS = 3_600
KEPT_SECONDS = 24 * 3_600
KEPT_SPANS = 1_000_000
SPANS_A_TRACE = 10_000
# A trace whose root has come with no run in it is counted this soon. The counts are logged at most hourly.
RUNLESS_AFTER_SECONDS = 5
RUNLESS_REPORT_SECONDS = 3_600

_ORIGIN = "OTLP"
_TRACES_AT_ONCE = 500
_ENCODER = msgspec.json.Encoder()
_DECODER: msgspec.json.Decoder[Piece] = msgspec.json.Decoder(Piece)
# Trace ids are random, so an index of them on disk would have a page rewritten for every trace. It is kept in memory.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA temp_store = MEMORY;
CREATE TABLE IF NOT EXISTS held (
    trace_id TEXT, hash INTEGER, row INTEGER PRIMARY KEY AUTOINCREMENT,
    seen_at REAL, size INTEGER, due_at REAL, waits INTEGER, decided TEXT, pieces BLOB
);
CREATE INDEX IF NOT EXISTS held_by_age ON held (seen_at, size);
CREATE INDEX IF NOT EXISTS held_by_due ON held (due_at) WHERE due_at IS NOT NULL;
CREATE TEMP TABLE rows_by_hash (hash INTEGER PRIMARY KEY, row INTEGER);
"""
_WITH_HASH = "row IN (SELECT row FROM rows_by_hash WHERE hash IN (SELECT value FROM json_each(?)))"
_OLDEST = "row IN (SELECT row FROM held WHERE seen_at <= ? ORDER BY seen_at LIMIT 5000)"
_FIRST_TO_EXCEED = """
SELECT seen_at FROM (SELECT seen_at, sum(size) OVER (ORDER BY seen_at) AS spans FROM held) WHERE spans >= ? LIMIT 1
"""


class _Held(msgspec.Struct, gc=False):
    """A row. `pieces` is JSON Lines, so that a span is added without reading the others."""

    trace_id: str
    hash: int
    row: int | None = None
    seen_at: float = 0
    size: int = 0
    # When to decide it as a whole. None once there is nothing left to decide.
    due_at: float | None = None
    # Some piece awaits a verdict.
    waits: bool = False
    # The keys that have their verdict, joined by spaces.
    decided: str = ""
    pieces: bytes = b""

    def read(self) -> list[Piece]:
        return list({piece.key: piece for piece in _DECODER.decode_lines(self.pieces)}.values())

    def settle(self, pieces: list[Piece], is_final: bool) -> list[AnyEvent]:
        events: list[AnyEvent] = []
        decided = set(self.decided.split())
        for key, made in settle(pieces, is_final, _ORIGIN):
            if key not in decided:
                events += made
                decided.add(key or "")
        self.decided = " ".join(decided).strip()
        self.waits = not is_final and any(is_open(piece) and piece.key not in decided for piece in pieces)
        if is_final or (not self.waits and any(isinstance(event, Run) for event in events)):
            self.due_at = None
        return [_permitted(event, pieces[0]) for event in events] if pieces[0].allowed else events


class HeldTraces:
    """Events reach the log before the file changes. After a crash between the two they repeat, with the same ids.

    Safe to share between threads. A call raises StropError if it fails, and may then be repeated.
    """

    def __init__(
        self, path: Path, append: Callable[[Sequence[AnyEvent]], object], clock: Callable[[], float] = time.time
    ) -> None:
        check_own_prices()
        self._path, self._append, self._clock = path, append, clock
        self._lock = threading.Lock()
        self._runless, self._runless_due = TracesWithoutRuns(), 0.0
        self._last_indexed_row = 0
        with self._using():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False, cached_statements=16)
            self._db.executescript(_SCHEMA)
        self._adopt_first_format()

    def add(self, pieces: Sequence[Piece | Rejection]) -> None:
        """Keep the pieces, and log the events that they complete."""
        traces: defaultdict[str, list[Piece]] = defaultdict(list)
        with self._logging() as events:
            for piece in pieces:
                if isinstance(piece, Rejection):
                    events.append(piece)
                else:
                    traces[_key(piece)].append(piece)
            # Another process may have added rows too.
            (last_row,) = self._db.execute("SELECT max(row) FROM held").fetchone()
            self._db.execute(
                "REPLACE INTO rows_by_hash SELECT hash, row FROM held WHERE row > ?", (self._last_indexed_row,)
            )
            hashes = {key: _hash(key) for key in traces}
            known = {held.trace_id: held for held in self._rows(_WITH_HASH, json.dumps(list(hashes.values())))}
            changed, now = [], self._clock()
            for new in without_repeated_calls(list(traces.values())):
                changed.append(held := known.get(key := _key(new[0])) or _Held(key, hashes[key]))
                events += _add(held, new, now)
            self._save(changed)
        self._last_indexed_row = last_row or 0

    def sweep(self) -> None:
        """Decide what has waited long enough, and forget the oldest traces."""
        forget_until = self._clock() - KEPT_SECONDS
        with self._using():
            (excess,) = self._db.execute("SELECT total(size) - ? FROM held", (KEPT_SPANS,)).fetchone()
            for (seen_at,) in self._db.execute(_FIRST_TO_EXCEED, (excess,)).fetchall() if excess > 0 else ():
                forget_until = max(forget_until, seen_at)
        while self._sweep_some(forget_until):
            pass
        if self._clock() >= self._runless_due:
            self._report_runless()

    def close(self) -> None:
        with suppress(StropError):
            self._report_runless()
        with self._using():
            self._db.close()

    def _rows(self, condition: str, *values: object) -> list[_Held]:
        return [_Held(*row) for row in self._db.execute(f"SELECT * FROM held WHERE {condition}", values)]

    def _save(self, traces: list[_Held]) -> None:
        # Not `executemany`, which gives up the GIL for each row and then waits for the fold to return it.
        for start in range(0, len(traces), _TRACES_AT_ONCE):
            rows = list(map(msgspec.structs.astuple, traces[start : start + _TRACES_AT_ONCE]))
            places = ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?, ?)"] * len(rows))
            self._db.execute(f"REPLACE INTO held VALUES {places}", list(chain(*rows)))

    def _sweep_some(self, forget_until: float) -> bool:
        with self._logging() as events:
            due = self._rows("due_at < ? LIMIT ?", self._clock(), _TRACES_AT_ONCE)
            events += (event for held in due for event in self._finish(held))
            self._save(due)
            undecided = self._rows(f"{_OLDEST} AND due_at IS NOT NULL ORDER BY seen_at", forget_until)
            events += (event for held in undecided for event in self._finish(held))
            hashes = f"SELECT hash FROM held WHERE {_OLDEST}"
            self._db.execute(f"DELETE FROM rows_by_hash WHERE hash IN ({hashes})", (forget_until,))
            forgotten = self._db.execute(f"DELETE FROM held WHERE {_OLDEST}", (forget_until,)).rowcount
        return len(due) + forgotten >= _TRACES_AT_ONCE

    def _finish(self, held: _Held) -> list[AnyEvent]:
        pieces = held.read()
        if not held.decided and has_no_run(pieces):
            self._runless.add(pieces)
            held.decided = "counted"
        return held.settle(pieces, is_final=True)

    def _report_runless(self) -> None:
        with self._using():
            if causes := self._runless.causes():
                self._append([refusal("", "", cause, _ORIGIN) for cause in causes])
                self._runless, self._runless_due = TracesWithoutRuns(), self._clock() + RUNLESS_REPORT_SECONDS

    def _adopt_first_format(self) -> None:
        """Version 0.2.1 held a row for each piece."""
        with self._logging():
            if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'pieces'").fetchone():
                return
            for trace_id, seen_at, waits, size in self._db.execute("SELECT * FROM traces").fetchall():
                rows = self._db.execute("SELECT is_open, body FROM pieces WHERE trace_id = ?", (trace_id,))
                pieces = [(_from_first_format(body), is_waiting) for is_waiting, body in rows]
                decided = " ".join(piece.key for piece, is_waiting in pieces if is_open(piece) and not is_waiting)
                due_at = seen_at + WHOLE_AFTER_SECONDS if waits else None
                # An erasure may have left it none.
                if lines := _ENCODER.encode_lines([piece for piece, _ in pieces]):
                    self._save([_Held(trace_id, _hash(trace_id), None, seen_at, size, due_at, waits, decided, lines)])
            self._db.execute("DROP TABLE pieces")
            self._db.execute("DROP TABLE traces")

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


def _key(piece: Piece) -> str:
    """Senders with different rights never share a trace."""
    return f"{piece.trace_id} {piece.allowed}" if piece.allowed else piece.trace_id


def _hash(key: str) -> int:
    return xxh3_64_intdigest(key.encode()) >> 1


def _permitted(event: AnyEvent, sent: Piece) -> AnyEvent:
    if isinstance(event, Rejection) or Caller.with_role("", SenderRole.reporter, sent.allowed).covers(event.agent):
        return event
    return refusal(sent.trace_id, "", f"its token is not for the agent {event.agent!r}", _ORIGIN)


def _add(held: _Held, new: list[Piece], now: float) -> list[AnyEvent]:
    is_first = not held.pieces
    held.pieces += _ENCODER.encode_lines(new)
    held.seen_at, held.size, held.due_at = now, held.size + len(new), now + WHOLE_AFTER_SECONDS
    if held.size > SPANS_A_TRACE:
        pieces, decided = held.read(), set(held.decided.split())
        # A tenth at once, so that an endless trace is not read again for every span.
        oldest = len(pieces) - SPANS_A_TRACE * 9 // 10
        pieces = [it for n, it in enumerate(pieces) if n >= oldest or (is_open(it) and it.key not in decided)]
        held.pieces, held.size = _ENCODER.encode_lines(pieces), len(pieces)
    if not (held.waits or any(is_open(piece) or not piece.parent for piece in new)):
        return []
    pieces = new if is_first else held.read()
    events = held.settle(pieces, is_final=False)
    if not held.decided and any(not piece.parent for piece in pieces) and has_no_run(pieces) and not held.waits:
        held.due_at = now + RUNLESS_AFTER_SECONDS
    return events


def _from_first_format(body: bytes) -> Piece:
    old = msgspec.msgpack.decode(body)
    if old["type"] == "Score":
        return msgspec.convert(old, Score)
    step = msgspec.convert(old, Step)
    step.is_entry, step.is_network_call = old.get("has_remote_parent", False), old.get("is_call", False)
    step.role = Role.RUN if old.get("certain") else Role.CHAIN if step.run else Role(old.get("in_framework", 0))
    if "tokens" in old or "cost_usd" in old:
        step.usage = Usage(round(old["tokens"]) if "tokens" in old else None, cost_usd=old.get("cost_usd"))
    return step
