import threading
from datetime import timedelta

import pytest

from strop.server.scheduler import POLL_SECONDS, Scheduler, watch
from strop_schemas.errors import Unreachable
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.support.cluster import wait_until
from tests.support.ordinary import tick
from tests.support.traffic import START

AGENTS = [
    {"type": "policy_set", "agent": "quick", "cycle_seconds": 60, "retries": 2},
    {"type": "policy_set", "agent": "slow", "cycle_seconds": 600, "retries": 0},
]


class Time(threading.Event):
    """A clock, and a stop signal whose waits move that clock on."""

    now = START

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return False

    def scheduler(self, store):
        return Scheduler(store, self, clock=lambda: self.now)


@pytest.fixture
def store(strop):
    strop.ingest(AGENTS)
    with open_store() as store:
        yield store


def counts(store):
    rows = store.query("SELECT * FROM agents")
    return {row["agent"]: (row["cycles_completed"], row["cycles_failed"]) for row in rows}


def fail(monkeypatch, target, method, times):
    original, left = getattr(target, method), iter(range(times))

    def failing(*arguments):
        if next(left, None) is not None:
            raise Unreachable("the disk is away")
        return original(*arguments)

    monkeypatch.setattr(target, method, failing)


def test_each_agent_keeps_its_interval_across_restarts(store):
    time = Time()
    for seconds, expected in [(0, (1, 1)), (59, (1, 1)), (1, (2, 1)), (7200, (3, 2)), (1, (3, 2))]:
        time.wait(seconds)
        assert 0 < time.scheduler(store).step() <= POLL_SECONDS
        assert counts(store) == {"quick": (expected[0], 0), "slow": (expected[1], 0)}


def test_two_schedulers_that_read_the_same_schedule_tick_once(store):
    one, other = Time().scheduler(store), Time().scheduler(store)
    due = one.read()
    assert other.close(other.read()) == one.close(due) == due
    assert counts(store) == {"quick": (1, 0), "slow": (1, 0)}
    assert not store.query("SELECT * FROM rejected_events")


def test_an_idle_scheduler_does_not_open_the_database(store, monkeypatch):
    scheduler = Time().scheduler(store)
    scheduler.step()
    monkeypatch.setattr(store, "refresh", lambda: pytest.fail("it took the lease"))
    assert scheduler.step() == POLL_SECONDS


def test_each_agent_is_retried_as_its_policy_says(store, monkeypatch):
    scheduler = Time().scheduler(store)
    fail(monkeypatch, store.log, "append", 3)
    scheduler.step()
    scheduler.step()
    assert counts(store) == {"quick": (1, 0), "slow": (0, 1)}


def test_a_failed_cycle_is_counted_once_and_the_next_one_runs(store, strop, monkeypatch):
    time = Time()
    scheduler = time.scheduler(store)
    with monkeypatch.context() as patch:
        fail(patch, store.log, "append", 100)
        scheduler.step()
        scheduler.step()
    scheduler.step()
    assert counts(store) == {"quick": (0, 1), "slow": (0, 1)}
    assert store.query("SELECT detail FROM attention") == [{"detail": "the disk is away"}] * 2
    time.wait(600)
    scheduler.step()
    assert counts(store) == {"quick": (1, 1), "slow": (1, 1)}
    assert not store.query("SELECT * FROM attention")


def test_one_agent_whose_tick_is_lost_does_not_fail_the_others(store, monkeypatch):
    append, scheduler = store.log.append, Time().scheduler(store)
    monkeypatch.setattr(
        store.log, "append", lambda events: append([it for it in events if (it.agent, it.type) != ("quick", "tick")])
    )
    assert [it.agent for it in scheduler.close(scheduler.read())] == ["slow"]
    store.learn()
    assert counts(store) == {"quick": (0, 1), "slow": (1, 0)}


def test_an_agent_cannot_block_its_ticks_by_taking_their_id(strop):
    strop.ingest([{"type": "run_scored", "run_id": "r", "score": 1, "event_id": "cycle-1"}])
    assert strop.json("cycle")[0]["cycle"] == 1


def test_a_tick_dated_far_ahead_does_not_stop_the_schedule(strop):
    strop.ingest([tick(days=9000)])
    with open_store() as store:
        Time().scheduler(store).step()
        assert counts(store) == {"a": (2, 0)}


def test_watching_outlives_an_unexpected_error(store, monkeypatch, caplog):
    monkeypatch.setattr("strop.server.scheduler.POLL_SECONDS", 0.01)
    stop, calls = threading.Event(), []

    def on_ticks(closed):
        calls.append(closed)
        raise RuntimeError("a bug")

    thread = threading.Thread(target=watch, args=(store, stop, None, on_ticks))
    thread.start()
    try:
        wait_until(lambda: "carries on" in caplog.text)
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()
    assert [it.agent for it in calls[0]] == ["quick", "slow"]


def test_on_kafka_without_a_key_it_says_so_once(caplog):
    with open_store(Settings(kafka="unused", clickhouse="http://unused")) as store:
        watch(store, threading.Event())
    assert caplog.text.count("STROP_OPERATOR_KEY") == 1


def test_on_kafka_two_schedulers_tick_once_and_a_wrong_key_fails(cluster, monkeypatch):
    cluster.start_worker()
    cluster.ingest([it | {"retries": 0} for it in AGENTS])
    with open_store() as one, open_store() as other:
        schedulers = [Time().scheduler(one), Time().scheduler(other)]
        for scheduler, due in [(it, it.read()) for it in schedulers]:
            assert scheduler.close(due) == due
    assert [report["cycle"] for report in cluster.json("cycle")] == [2, 2]
    assert cluster.json("status")["cycles_completed"] == 4
    monkeypatch.setenv("STROP_OPERATOR_KEY", "ab" * 32)
    assert cluster.call("cycle").code == 2
    assert cluster.json("status")["cycles_completed"] == 4
