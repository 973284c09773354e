"""Each step of a commit fails once. Nothing later is done before it, and calling again completes the commit."""

import pytest

from strop_schemas.errors import Unreachable
from strop_schemas.json_codec import parse_fields
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import migrate
from strop_streams.embedded.log import SqliteLog
from strop_streams.pipeline import Pipeline
from tests.support import traffic

ORDER = ["decisions", "run_rows", "event_rows", "decision_rows", "report_rows", "offset", "states", "manifest"]


@pytest.mark.parametrize("failing", ORDER)
def test_a_failed_step_holds_back_the_rest(embedded_home, monkeypatch, failing):
    log, database = SqliteLog(embedded_home), Database.embedded(embedded_home / "tables")
    done, failures = [], [failing]

    def step(name, work, *arguments):
        if name in failures:
            failures.clear()
            raise Unreachable(name)
        work(*arguments)
        done.append(name)

    def insert(table, rows, insert=database.insert):
        name = table if table != "snapshot_rows" else "states" if rows["agent"][0].as_py() else "manifest"
        step(name, insert, table, rows)

    try:
        migrate(database)
        pipeline = Pipeline(log, database, lambda positions: step("offset", log.mark_learned, positions), 100)
        pipeline.resume(0)
        monkeypatch.setattr(database, "insert", insert)
        monkeypatch.setattr(log, "append_decisions", lambda it, send=log.append_decisions: step("decisions", send, it))
        (batch,) = log.read({}, log.append([parse_fields(event) for event in traffic.fleet(300)]))
        pipeline.fold(batch)

        with pytest.raises(Unreachable):
            pipeline.checkpoint()
        assert done == ORDER[: ORDER.index(failing)]
        pipeline.checkpoint()
        assert done == ORDER
        assert database.query("SELECT count() AS n FROM run_rows") == [{"n": 300}]
    finally:
        database.close()
        log.close()
