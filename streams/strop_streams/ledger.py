"""The recorded decisions by agent and seq, in a temporary file so that their number is no limit."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from strop_processors import versions
from strop_schemas.decision import Decision
from strop_schemas.errors import StropError

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -16000;
CREATE TABLE decisions (agent TEXT, seq INTEGER, rules INTEGER, body BLOB);
CREATE UNIQUE INDEX by_seq ON decisions (agent, seq);
CREATE TABLE earlier (agent TEXT, number INTEGER, seq INTEGER, PRIMARY KEY (agent, number)) WITHOUT ROWID;
"""
# Older rules can have made only the start of an agent's decisions.
_NUMBER_EARLIER = """
INSERT INTO earlier SELECT agent, number, seq FROM (
    SELECT agent, seq, row_number() OVER past - 1 AS number, min(rules BETWEEN 1 AND ? - 1) OVER past AS is_earlier
    FROM decisions WINDOW past AS (PARTITION BY agent ORDER BY seq)
) WHERE is_earlier
"""
_EARLIER = "SELECT body FROM earlier JOIN decisions USING (agent, seq) WHERE agent = ?"
_MOST = 2**62
_TOLERANCE = 1e-9


def newer_rules(version: int) -> StropError:
    return StropError(f"the store has rules version {version}, and this Strop knows {versions.RULES_VERSION}: upgrade")


def agrees(one: Any, other: Any) -> bool:
    """Equal as JSON, with numbers compared to a billionth."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(agrees(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(agrees, one, other))
    if isinstance(one, bool) != isinstance(other, bool):
        return False
    if {type(one), type(other)} in ({float}, {float, int}) and max(abs(one), abs(other)) < 1e308:
        return bool(abs(one - other) <= _TOLERANCE * max(1, abs(one), abs(other)))
    return bool(one == other)


class Ledger:
    """Holds the first decision recorded under each agent and seq."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SCHEMA)
        self.count = 0
        self.last_seq: dict[str, int] = {}
        self.rules_versions: set[int] = set()
        # For each agent that has them, the decisions that older rules made. `finish` fills it.
        self.earlier: dict[str, Sequence[Decision]] = {}

    def add(self, decisions: Iterable[Decision]) -> list[Decision]:
        """Returns those that contradict one held already. Mere repeats are dropped."""
        conflicts = []
        for decision in decisions:
            agent, seq, rules = decision.agent, decision.seq, decision.evidence.get("rules_version")
            rules = rules if type(rules) is int and 0 < rules < _MOST else 0
            if not 0 < seq < _MOST:
                conflicts.append(decision)
            elif self._run(
                "INSERT OR IGNORE INTO decisions VALUES (?, ?, ?, ?)", agent, seq, rules, _encode(decision)
            ).rowcount:
                self.count += 1
                self.last_seq[agent] = max(seq, self.last_seq.get(agent, 0))
                self.rules_versions.add(rules)
            elif not self.holds(decision):
                conflicts.append(decision)
        return conflicts

    def finish(self) -> None:
        """Call it once every decision is added."""
        if any(0 < rules < versions.RULES_VERSION for rules in self.rules_versions):
            self._run(_NUMBER_EARLIER, versions.RULES_VERSION)
            counts = self._run("SELECT agent, count(*) FROM earlier GROUP BY agent")
            self.earlier = {agent: _Earlier(self._db, agent, count) for agent, count in counts}

    def get(self, agent: str, seq: int) -> Decision | None:
        body = self._body(agent, seq)
        return _decode(body) if body else None

    def holds(self, decision: Decision) -> bool:
        """Whether the decision recorded under its agent and seq agrees with it."""
        body = self._body(decision.agent, decision.seq)
        return body is not None and (body == _encode(decision) or agrees(vars(_decode(body)), vars(decision)))

    def of(self, agent: str, first_seq: int = 1) -> Iterator[Decision]:
        rows = self._run("SELECT body FROM decisions WHERE agent = ? AND seq >= ? ORDER BY seq", agent, first_seq)
        return (_decode(body) for (body,) in rows)

    def with_id(self, prefix: str) -> dict[str, Decision]:
        """At most five decisions whose ids start so, by id."""
        start = _encode_start(prefix)
        rows = self._run("SELECT body FROM decisions WHERE substr(body, 1, ?) = ? LIMIT 5", len(start), start)
        return {decision.decision_id: decision for decision in (_decode(body) for (body,) in rows)}

    def close(self) -> None:
        self._db.close()

    def _body(self, agent: str, seq: int) -> bytes | None:
        row = self._run("SELECT body FROM decisions WHERE agent = ? AND seq = ?", agent, seq).fetchone()
        return row[0] if row else None

    def _run(self, sql: str, *values: object) -> sqlite3.Cursor:
        try:
            return self._db.execute(sql, values)
        except sqlite3.OperationalError as error:
            raise StropError(f"cannot keep the decisions in a temporary file (see TMPDIR): {error}") from None


class _Earlier(Sequence[Decision]):
    def __init__(self, db: sqlite3.Connection, agent: str, count: int) -> None:
        self._db, self._agent, self._count = db, agent, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Decision]:
        return (_decode(body) for (body,) in self._db.execute(f"{_EARLIER} ORDER BY number", (self._agent,)))

    def __getitem__(self, index: Any) -> Any:
        row = self._db.execute(f"{_EARLIER} AND number = ?", (self._agent, range(self._count)[index])).fetchone()
        return _decode(row[0])


def _encode(decision: Decision) -> bytes:
    return msgspec.json.encode(vars(decision))


def _encode_start(id_prefix: str) -> bytes:
    """The id is a decision's first field."""
    return msgspec.json.encode({"decision_id": id_prefix}).removesuffix(b'"}')


_decode = Decision.model_validate_json
