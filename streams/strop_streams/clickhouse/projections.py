"""Collects what the fold put out, and inserts it as Arrow tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, cast

import msgspec
import pyarrow as pa

from strop_processors.fold import Outcome
from strop_processors.learner import Findings, Report
from strop_schemas.decision import Decision
from strop_schemas.events import AnyEvent
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import encode_lines
from strop_schemas.run import Run
from strop_streams.clickhouse.database import Database, Row
from strop_streams.clickhouse.run_rows import RunRows
from strop_streams.log import Batch
from strop_streams.shares import Indexes

_COLUMN_TYPES = {
    "log_partition": pa.uint16(),
    "log_offset": pa.uint64(),
    "logged_at": pa.timestamp("ms", "UTC"),
    "timestamp": pa.timestamp("us", "UTC"),
    "place": pa.uint64(),
    "seq": pa.uint64(),
    "confidence": pa.float64(),
    "state": pa.large_binary(),
}

_EVENT_KEY = ("log_partition", "log_offset", "logged_at", "agent", "type", "event_id")
_COLUMNS = {
    "event_rows": (*_EVENT_KEY, "place", "timestamp", "body"),
    "rejection_rows": (*_EVENT_KEY, "origin", "cause", "raw"),
    "decision_rows": (*Decision.model_fields, "logged_at"),
    "report_rows": ("kind", "agent", "key", "place", "body"),
}
_BYTES_BESIDE_A_TEXT = 400


def _column(name: str, values: Sequence[Any]) -> pa.Array:
    return pa.array(values, _COLUMN_TYPES.get(name, pa.string()), from_pandas=False)


def to_table(rows: Sequence[Row]) -> pa.Table:
    return pa.table({name: _column(name, [row[name] for row in rows]) for name in rows[0]})


class Projections:
    """Rows wait here until `write`. If that fails they stay, and writing one twice is harmless."""

    def __init__(self) -> None:
        self._runs = RunRows()
        # By table, in the order of its `_COLUMNS`.
        self._rows: defaultdict[str, list[Sequence[Any]]] = defaultdict(list)
        self._row_bytes = 0

    @property
    def waiting_bytes(self) -> int:
        return self._row_bytes + self._runs.bytes

    def add_events(
        self,
        batch: Batch,
        columns: pa.RecordBatch,
        indexes: Indexes,
        events: Sequence[AnyEvent],
        outcomes: Sequence[Outcome],
    ) -> None:
        """Of the batch's events at these indexes. `columns` has a row for each event of the batch."""
        if set(map(type, events)) != {Run} or set(map(type, outcomes)) != {Findings}:
            kept, others = list[int](), list[int]()
            for row, event, outcome in zip(range(len(events)), events, outcomes, strict=True):
                if outcome is not None:
                    (kept if type(event) is Run else others).append(row)
            self._add_others(batch, indexes[others].tolist(), _picked(events, others), _picked(outcomes, others))
            if not kept:
                return
            indexes, outcomes = indexes[kept], _picked(outcomes, kept)
        self._runs.add(batch, columns, indexes, cast(Sequence[Findings], outcomes))

    def add_decisions(self, decisions: Iterable[Decision], logged_at_ms: int) -> None:
        for decision in decisions:
            evidence = msgspec.json.encode(decision.evidence)
            fields = vars(decision) | {"evidence": evidence, "logged_at": logged_at_ms}
            self._add("decision_rows", [[fields[name] for name in _COLUMNS["decision_rows"]]], len(evidence))

    def add_reports(self, agent: str, place: int, reports: Iterable[Report]) -> None:
        encode = msgspec.json.encode
        rows = [(kind, agent, key, place, b"" if body is None else encode(body)) for kind, key, body in reports]
        self._add("report_rows", rows, sum([len(row[-1]) for row in rows]))

    def write(self, database: Database) -> None:
        if self._runs.bytes:
            database.insert("run_rows", self._runs.table())
            self._runs = RunRows()
        for table in [name for name in _COLUMNS if name in self._rows]:
            columns = map(_column, _COLUMNS[table], zip(*self._rows[table], strict=True))
            database.insert(table, pa.table(list(columns), _COLUMNS[table]))
            del self._rows[table]

    def _add(self, table: str, rows: Sequence[Sequence[Any]], text_bytes: int) -> None:
        if rows:
            self._rows[table] += rows
            self._row_bytes += _BYTES_BESIDE_A_TEXT * len(rows) + text_bytes

    def _add_others(self, batch: Batch, indexes: list[int], events: list[Any], outcomes: list[Outcome]) -> None:
        """Events that are no runs. There may be a score for every run."""
        bodies, accepted = encode_lines(events).splitlines(), []
        partition, offsets, times = batch.partition, batch.offsets, batch.logged_at_ms
        for at, event, outcome, body in zip(indexes, events, outcomes, bodies, strict=True):
            key = partition, offsets[at], times[at], event.agent, event.type, event.event_id
            if isinstance(outcome, Findings):
                accepted.append((*key, outcome.place, event.timestamp, body))
                continue
            it = event if isinstance(event, Rejection) else Rejection.of(body, outcome, f"log {key[0]}:{key[1]}")
            self._add("rejection_rows", [(*key, it.origin, it.cause, it.raw)], len(it.raw))
        self._add("event_rows", accepted, sum([len(row[-1]) for row in accepted]))


def _picked(values: Sequence[Any], rows: list[int]) -> list[Any]:
    return list(map(values.__getitem__, rows))
