"""The server's copy of the decisions log, from which any cursor is answered.

With it, clients hear of a rollback while ClickHouse is busy or away, and none of them reads a partition from its start.
It is a temporary SQLite database: in memory while small, on disk beyond that, and read again at every start.
"""

import re
import sqlite3
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from strop_schemas.decision import Decision
from strop_streams.log import Positions

PAGE = 1_000
# One agent's cursor is its last `seq`. The fleet's is an offset for each partition. Both hold on any server.
AGENT_CURSOR = re.compile(r"[0-9]{0,18}")
FLEET_CURSOR = re.compile(r"(?:[0-9]{1,5}-[0-9]{1,18}(?:\.[0-9]{1,5}-[0-9]{1,18})*)?")

_SCHEMA = """
PRAGMA journal_mode = OFF;
-- `end` is the offset after the batch that the decision was read in.
CREATE TABLE decisions (agent TEXT, seq INTEGER, part INTEGER, end INTEGER, body TEXT, UNIQUE (agent, seq));
CREATE INDEX by_place ON decisions (part, end);
"""


class Page(NamedTuple):
    """The decisions are JSON text."""

    decisions: list[str]
    cursor: str


class DecisionIndex:
    """Safe to share between threads. A decision that was logged twice stands here once."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        self._lock = threading.Lock()
        self.positions: Positions = {}

    def add(self, decisions: Sequence[Decision], positions: Positions) -> None:
        """One batch of one partition, with the positions after it."""
        moved = [(partition, end) for partition, end in positions.items() if end != self.positions.get(partition)]
        rows = [(it.agent, it.seq, *moved[0], it.model_dump_json()) for it in decisions]
        with self._lock, self._db:
            self._db.executemany("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?, ?)", rows)
            self.positions = self.positions | positions

    def agent_page(self, agent: str, cursor: str) -> Page:
        after = int(cursor or 0)
        with self._lock:
            (newest,) = self._db.execute("SELECT max(seq) FROM decisions WHERE agent = ?", (agent,)).fetchone()
            # Such a cursor is from a store that has since been replaced.
            after = after if after <= (newest or 0) else 0
            query = "SELECT seq, body FROM decisions WHERE agent = ? AND seq > ? ORDER BY seq LIMIT ?"
            rows = self._db.execute(query, (agent, after, PAGE)).fetchall()
        return Page([body for _, body in rows], str(rows[-1][0] if rows else after))

    def fleet_page(self, cursor: str, covers: Callable[[str], bool]) -> Page:
        """Whole batches, since a cursor cannot point into one."""
        pairs = (pair.split("-") for pair in cursor.split(".") if pair)
        reached = {int(partition): int(offset) for partition, offset in pairs}
        decisions: list[str] = []
        query = "SELECT end, agent, body FROM decisions WHERE part = ? AND end > ? ORDER BY end, rowid"
        with self._lock:
            for partition in self.positions:
                for end, agent, body in self._db.execute(query, (partition, reached.get(partition, 0))):
                    if len(decisions) >= PAGE and end != reached.get(partition):
                        break
                    if covers(agent):
                        decisions.append(body)
                    reached[partition] = end
        return Page(decisions, ".".join(f"{partition}-{offset}" for partition, offset in sorted(reached.items())))
