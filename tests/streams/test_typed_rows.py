from datetime import UTC, datetime
from typing import Any, ClassVar, Literal

import msgspec
import pytest

from strop_schemas.rows import ROW_TYPES, Row
from strop_streams.clickhouse.projections import to_table
from strop_streams.clickhouse.report_views import report_view
from strop_streams.store import open_store


class Part(msgspec.Struct):
    name: str
    share: float | None


@pytest.fixture
def example():
    class Example(Row):
        KIND: ClassVar[str] = "example"

        count: int
        rate: float
        status: Literal["on", "off"] | None
        flag: bool
        since: datetime | None
        parts: list[Part]
        shares: dict[str, float]
        free: Any

    return ROW_TYPES.pop("example")


def test_a_row_comes_back_from_sql_as_it_was_reported(example):
    moment = datetime(2026, 5, 1, 10, 0, 0, 123456, UTC)
    rows = [
        example(3, 0.1 + 0.2, "on", True, moment, [Part("it's", None), Part("✓", 1e-9)], {"a": 0.5}, {"k": [1]}),
        example(-1, 1, None, False, None, [], {}, []),
    ]
    stored = [
        {"kind": "example", "agent": "a", "key": str(key), "place": 1, "body": msgspec.json.encode(row)}
        for key, row in enumerate(rows)
    ]
    with open_store() as store, store.database() as database:
        database.insert("report_rows", to_table(stored))
        found = database.query(f"{report_view(example)} ORDER BY key")
    assert [msgspec.convert(row | {"free": msgspec.json.decode(row["free"])}, example) for row in found] == rows


def test_a_runs_named_scores_and_steps_are_in_its_row(strop):
    step = {"tool": "search", "error": "refused"}
    run = {"run_id": "r", "success": True, "scores": {"tone": 0.5, "facts": 0.25}, "score": 0.1}
    scores = [{"type": "run_scored", "run_id": "r", "name": "tone", "score": score} for score in (0.7, 0.9)]
    strop.ingest(
        [run | {"failed_steps": [step] * 20, "trace_id": "t", "cost_estimated": True}, {"success": True}, *scores]
    )
    query = "SELECT score, scores, failed_steps, trace_id, cost_estimated FROM runs ORDER BY place"
    assert [list(row.values()) for row in strop.sql(query)] == [
        [0.1, {"tone": 0.9, "facts": 0.25}, [step] * 8, "t", True],
        [None, {}, [], None, False],
    ]
