"""Charts and daily figures outlive the runs that they were counted from."""

from datetime import UTC, datetime, timedelta

import pytest

from strop.app.core import Caller, Session
from strop.app.history import get_history
from strop_schemas.errors import StropError
from strop_streams.deletion import retention
from strop_streams.store import open_store

START = datetime(2026, 3, 1, tzinfo=UTC)
DAILY = """
SELECT agent, toDate(first_time) AS day, sum(runs) AS n, sum(passes) AS passed, sum(cost_usd) AS cost,
    sum(score) AS scores
FROM {} GROUP BY ALL ORDER BY ALL
"""


def events(numbers):
    for it in numbers:
        run = {"agent": "ab"[it % 2], "run_id": str(it), "success": it % 7 > it // 300, "cost_usd": it % 4 / 4}
        run |= {"timestamp": (START + timedelta(minutes=7 * it)).isoformat(), "context": {"customer": f"c{it % 9}"}}
        # The third name merges the patterns of the first two.
        yield run | ({} if run["success"] else {"error": f"No such user {('ann', 'bob', 'eve')[it // 300]} here"})
        if it % 5 == 0:
            yield {"type": "run_scored", "agent": run["agent"], "run_id": run["run_id"], "score": it % 8 / 8}


def charts():
    with open_store() as store:
        session = Session(store, Caller.local())
        (pattern,) = store.query("SELECT pattern_id FROM patterns WHERE agent = 'a' ORDER BY count DESC LIMIT 1")
        whole = {"agents": ["a", "b"], "amounts": True, **pattern}
        requests = whole, whole | {"points": 1, "since": START + timedelta(days=1)}
        return [get_history(session, get_history.request(it)) for it in requests]


def test_history_is_the_same_after_prunes_an_erasure_a_rebuild_and_a_restore(strop, monkeypatch, tmp_path):
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("STROP_HOME", str(tmp_path / "whole"))
        strop.ingest(list(events(range(900))))
        expected, daily = charts(), strop.sql(DAILY.format("run_facts"))
    failures = sum(it["n"] - it["passed"] for it in daily if it["agent"] == "a")
    assert sum(it.in_pattern for it in expected[0] if it.agent == "a") == failures
    for numbers in (range(250), range(250, 600)):
        strop.ingest(list(events(numbers)))
        strop.output("prune", "--days", 0)
    strop.ingest(list(events(range(600, 900))))
    assert charts() == expected
    strop.output("erase", "--context", "customer=c3", "--yes")
    strop.output("prune", "--days", 0)
    assert (charts(), strop.sql(DAILY.format("pruned_runs"))) == (expected, daily)
    strop.output("rebuild")
    assert charts() == expected
    (export := tmp_path / "export.jsonl").write_text(strop.output("export"))
    monkeypatch.setenv("STROP_HOME", str(tmp_path / "moved"))
    strop.output("restore", export)
    assert charts() == expected


@pytest.mark.parametrize("step", ["_insert", "drop_rollups"])
def test_an_interrupted_prune_counts_each_run_once(strop, monkeypatch, step):
    def fail(*_):
        raise StropError("interrupted")

    strop.ingest(list(events(range(300))))
    expected = charts()
    with monkeypatch.context() as broken, open_store() as store, pytest.raises(StropError, match="interrupted"):
        # As on a server, where the tables change in place.
        broken.setattr(store, "database_for_long_writes", store.database)
        broken.setattr(retention, step, fail)
        retention.prune(store, datetime.now(UTC))
    assert charts() == expected
    strop.ingest(list(events(range(300, 400))))
    expected = charts()
    strop.output("prune", "--days", 0)
    assert charts() == expected
    strop.output("rebuild")
    assert charts() == expected
