"""A request and its repeat overlap, as after a double click or a client's timeout."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from strop.app.core import Session
from strop_streams.clickhouse.database import Database
from tests.dashboard.scene import send
from tests.support.server import serving
from tests.support.trials import started


@pytest.fixture
def stop():
    with serving() as server:
        send(server, [started("old", "new", agent="a")])
        headers = server.bearer("operator") | {"idempotency-key": "click"}
        yield lambda: server.post("/api/stop_experiment", json={"agent": "a", "experiment": "e"}, headers=headers)


def assert_same_outcome(first, repeat):
    assert (first.status_code, repeat.status_code) == (200, 200), repeat.text
    assert [it["kind"] for it in first.json()["data"]["decisions"]] == ["experiment_ended"]
    assert repeat.json()["data"] == first.json()["data"] | {"changed": False}


def test_a_repeat_that_finds_the_event_waits_for_its_decisions(stop, monkeypatch):
    insert, repeats = Database.insert, []

    def insert_after_the_repeat(database, table, rows):
        if table == "decision_rows" and not repeats:
            repeats.append(pool.submit(stop))
            wait(repeats, timeout=1)
        insert(database, table, rows)

    # As on Kafka, where a request does not learn the backlog first.
    monkeypatch.setattr(Session, "catch_up", lambda _: 0)
    monkeypatch.setattr(Database, "insert", insert_after_the_repeat)
    with ThreadPoolExecutor() as pool:
        assert_same_outcome(stop(), repeats[0].result())


def test_a_repeat_that_is_overtaken_is_not_refused(stop, monkeypatch):
    look, firsts = Session.earlier_outcome, []

    def look_just_too_early(session, request):
        monkeypatch.setattr(Session, "earlier_outcome", look)
        outcome = look(session, request)
        firsts.append(stop())
        return outcome

    monkeypatch.setattr(Session, "earlier_outcome", look_just_too_early)
    repeat = stop()
    assert_same_outcome(firsts[0], repeat)
