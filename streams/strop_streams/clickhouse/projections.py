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
from strop_schemas.json_codec import encode_event
from strop_schemas.run import Run
from strop_streams.clickhouse.database import Database, Row
from strop_streams.clickhouse.run_rows import RunRows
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

_EVENT_COLUMNS = ["log_partition", "log_offset", "logged_at", "agent", "type", "event_id", "place", "timestamp", "body"]


def _column(name: str, values: Sequence[Any]) -> pa.Array:
    return pa.array(values, _COLUMN_TYPES.get(name, pa.string()), from_pandas=False)


def to_table(rows: Sequence[Row]) -> pa.Table:
    return pa.table({name: _column(name, [row[name] for row in rows]) for name in rows[0]})


class Projections:
    """Rows wait here until `write`. If that fails they stay, and writing one twice is harmless."""

    def __init__(self) -> None:
        self._runs = RunRows()
        self._rows: defaultdict[str, list[Row]] = defaultdict(list)
        # Tuples, since there may be a score for every run.
        self._event_rows: list[tuple[Any, ...]] = []
        self._row_bytes = 0

    @property
    def waiting_bytes(self) -> int:
        return self._row_bytes + self._runs.bytes

    def add_events(
        self,
        batch: Batch,
        columns: pa.RecordBatch,
        indexes: Sequence[int],
        events: Sequence[AnyEvent],
        outcomes: Sequence[Outcome],
    ) -> None:
        """Of the batch's events at these indexes. `columns` has a row for each event of the batch."""
        if set(map(type, events)) != {Run} or set(map(type, outcomes)) != {Findings}:
            kept = []
            for index, event, outcome in zip(indexes, events, outcomes, strict=True):
                if outcome is None:
                    continue
                if type(event) is Run:
                    kept.append((index, outcome))
                    continue
                where = batch.partition, batch.offsets[index], batch.logged_at_ms[index]
                self._add_other(event, outcome, where)
            if not kept:
                return
            indexes, outcomes = zip(*kept, strict=True)
        self._runs.add(batch, columns, indexes, cast(Sequence[Findings], outcomes))

    def add_decisions(self, decisions: Iterable[Decision], logged_at_ms: int) -> None:
        for decision in decisions:
            evidence = msgspec.json.encode(decision.evidence)
            self._add("decision_rows", vars(decision) | {"evidence": evidence, "logged_at": logged_at_ms}, evidence)

    def add_reports(self, agent: str, place: int, reports: Iterable[Report]) -> None:
        for kind, key, body in reports:
            text = b"" if body is None else msgspec.json.encode(body)
            self._add("report_rows", {"kind": kind, "agent": agent, "key": key, "place": place, "body": text}, text)

    def write(self, database: Database) -> None:
        if self._runs.bytes:
            database.insert("run_rows", self._runs.table())
            self._runs = RunRows()
        if self._event_rows:
            columns = map(_column, _EVENT_COLUMNS, zip(*self._event_rows, strict=True))
            database.insert("event_rows", pa.table(list(columns), _EVENT_COLUMNS))
            self._event_rows = []
        for name in list(self._rows):
            database.insert(name, to_table(self._rows[name]))
            del self._rows[name]

    def _add(self, table: str, row: Row, text: bytes | str) -> None:
        self._rows[table].append(row)
        self._row_bytes += 500 + len(text)

    def _add_other(self, event: AnyEvent, outcome: Outcome, where: tuple[int, int, int]) -> None:
        assert not isinstance(event, Run)
        row = (*where, event.agent, event.type, event.event_id)
        if isinstance(outcome, Findings):
            self._event_rows.append((*row, outcome.place, event.timestamp, body := encode_event(event)))
            self._row_bytes += 400 + len(body)
            return
        if not isinstance(event, Rejection):
            event = Rejection.of(encode_event(event), outcome, f"log {where[0]}:{where[1]}")
        fields = dict(zip(_EVENT_COLUMNS, row, strict=False)) | event.model_dump(include={"origin", "cause", "raw"})
        self._add("rejection_rows", fields, event.raw)
