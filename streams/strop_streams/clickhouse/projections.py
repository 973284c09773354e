"""Collects what the fold put out, and inserts it as Arrow tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from strop_processors.accepted import Outcomes
from strop_processors.learner import Report
from strop_schemas.decision import Decision
from strop_schemas.event_table import RUN, EventTable
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import encode_event
from strop_streams.clickhouse.database import Database, Row
from strop_streams.clickhouse.logged_rows import LoggedRows
from strop_streams.log import Batch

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
_EVENT_FIELDS = ["agent", "type", "event_id", "timestamp", "body"]
_COLUMNS = {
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
        self._accepted: defaultdict[str, LoggedRows] = defaultdict(LoggedRows)
        # By table, in the order of its `_COLUMNS`.
        self._rows: defaultdict[str, list[Sequence[Any]]] = defaultdict(list)
        self._row_bytes = 0

    @property
    def waiting_bytes(self) -> int:
        return self._row_bytes + sum(rows.bytes for rows in self._accepted.values())

    def add_events(self, batch: Batch, table: EventTable, outcomes: Outcomes) -> None:
        for index, refusal in outcomes.refused.items():
            event, position = table.other(index), (batch.partition, batch.offsets[index])
            origin = "log {}:{}".format(*position)
            it = event if isinstance(event, Rejection) else Rejection.of(encode_event(event), refusal, origin)
            key = *position, batch.logged_at_ms[index], event.agent, event.type, event.event_id
            self._add("rejection_rows", [(*key, it.origin, it.cause, it.raw)], len(it.raw))
        if not outcomes.accepted:
            return
        _, *parts = zip(*outcomes.accepted, strict=True)
        parts[1] = tuple(np.arange(it.start, it.stop) for it in parts[1])
        indexes, places, pattern_ids, causes = map(np.concatenate, parts)
        is_run = table.kinds[indexes] == RUN
        if len(own := indexes[is_run]):
            found = {"pattern_id": pattern_ids, "cause": causes}
            self._accepted["run_rows"].add(batch, own, table.runs, table.rows[own], places[is_run], **found)
        if len(own := indexes[~is_run]):
            fields = table.others.select(_EVENT_FIELDS)
            self._accepted["event_rows"].add(batch, own, fields, table.rows[own], places[~is_run])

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
        for table in sorted(self._accepted, reverse=True):
            database.insert(table, self._accepted[table].table())
            del self._accepted[table]
        for table in [name for name in _COLUMNS if name in self._rows]:
            columns = map(_column, _COLUMNS[table], zip(*self._rows[table], strict=True))
            database.insert(table, pa.table(list(columns), _COLUMNS[table]))
            del self._rows[table]

    def _add(self, table: str, rows: Sequence[Sequence[Any]], text_bytes: int) -> None:
        if rows:
            self._rows[table] += rows
            self._row_bytes += _BYTES_BESIDE_A_TEXT * len(rows) + text_bytes
