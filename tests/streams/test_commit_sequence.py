"""Each step of a commit fails. Nothing later is done before it, and calling again completes the commit."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from strop_schemas.errors import Unreachable
from strop_schemas.json_codec import parse_fields
from strop_streams import pipeline
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import migrate
from strop_streams.embedded.log import SqliteLog
from tests.support import traffic

ORDER = ["decisions", "run_rows", "event_rows", "decision_rows", "report_rows", "offset", "states", "manifest"]


class Watched:
    """A pipeline on a real store, whose steps can be made to fail or to wait."""

    def __init__(self, log, database, background):
        self.log, self.database, self.done, self.failing = log, database, [], None
        self.may_insert = threading.Event()
        self.may_insert.set()
        migrate(database)
        self.pipeline = pipeline.Pipeline(
            log, database, lambda positions: self._step("offset", log.mark_learned, positions), 100, background
        )
        self.pipeline.resume(0)
        self._real_insert, database.insert = database.insert, self._insert
        log.append_decisions = lambda it, send=log.append_decisions: self._step("decisions", send, it)

    def fold(self, events):
        (batch,) = self.log.read(self.log.ends(), self.log.append([parse_fields(event) for event in events]))
        self.pipeline.fold(batch)

    def _step(self, name, work, *arguments):
        if name == self.failing:
            raise Unreachable(name)
        work(*arguments)
        self.done.append(name)

    def _insert(self, table, rows):
        assert self.may_insert.wait(60)
        name = table if table != "snapshot_rows" else "states" if rows["agent"][0].as_py() else "manifest"
        self._step(name, self._real_insert, table, rows)


@pytest.fixture
def watched(embedded_home, has_background):
    with (
        closing(SqliteLog(embedded_home)) as log,
        closing(Database.embedded(embedded_home / "tables")) as database,
        ThreadPoolExecutor(1) as background,
    ):
        yield Watched(log, database, background if has_background else None)


@pytest.mark.parametrize("has_background", [False, True])
@pytest.mark.parametrize("failing", ORDER)
def test_a_failed_step_holds_back_the_rest(watched, failing):
    watched.fold(traffic.fleet(300))
    watched.failing = failing
    with pytest.raises(Unreachable):
        watched.pipeline.checkpoint()
    assert watched.done == ORDER[: ORDER.index(failing)]
    watched.failing = None
    watched.pipeline.checkpoint()
    assert watched.done == ORDER
    assert watched.database.query("SELECT count() AS n FROM run_rows") == [{"n": 300}]


@pytest.mark.parametrize("has_background", [True])
def test_decisions_do_not_wait_for_the_database_and_snapshots_do(watched, monkeypatch):
    monkeypatch.setattr(pipeline._Cadence, "is_due", lambda *_: True)
    watched.may_insert.clear()
    for events in (traffic.fleet(300), traffic.steering(["newcomer"])):
        watched.fold(events)
        watched.pipeline.commit()
    assert watched.done == ["decisions", "decisions"]
    watched.may_insert.set()
    watched.pipeline.checkpoint()
    assert watched.done[1:9] == ORDER
    assert watched.done[-3:] == ORDER[-3:]
