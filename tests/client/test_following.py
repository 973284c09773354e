import asyncio
import shutil

from strop import Client
from strop.client import followers
from strop_schemas.redaction import hashed_key
from strop_schemas.strategies import SLOT_STATE
from strop_streams.embedded.log import SqliteLog
from tests.support.cluster import wait_until
from tests.support.decisions import decision, drawing, serving

EVEN = {"old": 0.5, "new": 0.5}


def test_the_default_is_used_and_logged_until_a_decision_names_a_strategy(client, log, logged):
    log.append_decisions([serving(1, "theirs", agent="b")])
    with client.run() as run:
        assert run.assign("mine", {"retries": 1}).config == {"retries": 1}
    assert [(it.strategy, it.slot, it.experiment) for it in logged()] == [("mine", None, None)]
    log.append_decisions([serving(1, "new", {"model": "large"})])
    wait_until(lambda: client.assign("mine").strategy == "new")
    assert client.assign("mine", {"model": "small", "retries": 1}).config == {"model": "large", "retries": 1}


def test_a_run_logs_each_slots_draw_by_itself(client, log, logged):
    log.append_decisions([drawing(1, EVEN), drawing(2, {"x": 0.9, "y": 0.1}, "tools", sticky=True, slot="tool")])
    with client.run(key="user-7") as run:
        tool, main = run.assign(slot="tool"), run.assign("old")
        assert all(run.assign() is main for _ in range(20))
    (it,) = logged()
    assert (it.slot, it.strategy, it.experiment, it.weights, it.sticky_key) == (None, main.strategy, "e", EVEN, None)
    (other,) = it.other_slots
    assert (other.slot, other.strategy, other.experiment, other.sticky_key) == (
        "tool",
        tool.strategy,
        "tools",
        hashed_key("user-7"),
    )


def test_a_run_logs_the_weights_of_its_draw_and_not_later_ones(client, log, logged):
    log.append_decisions([drawing(1, EVEN)])
    assignment = client.assign()
    log.append_decisions([serving(2, "winner")])
    wait_until(lambda: client.assign().strategy == "winner")
    client.record(success=True, assignment=assignment)
    assert [(it.strategy, it.weights) for it in logged()] == [(assignment.strategy, EVEN)]


def test_a_strategy_named_by_the_agent_stands_beside_another_slots_draw(client, log, logged):
    log.append_decisions([serving(1, "x", slot="tool")])
    with client.run(strategy="mine") as run:
        run.assign(slot="tool")
    assert [(it.strategy, it.other_slots[0].strategy) for it in logged()] == [("mine", "x")]


def test_changing_a_config_does_not_change_the_next(client, log):
    log.append_decisions([serving(1, "new", {"tools": ["search"]})])
    client.assign().config["tools"].append("shell")
    assert client.assign().config == {"tools": ["search"]}


def test_a_repeated_or_unreadable_decision_undoes_nothing(client, log, caplog):
    repeat = serving(1, "applied").model_copy(update={"decision_id": "again"})
    log.append_decisions([serving(1, "applied"), decision(2, evidence={SLOT_STATE: 7}), serving(3, "back"), repeat])
    assert client.assign().strategy == "back"
    assert "cannot be read" in caplog.text


def test_the_first_async_assignment_is_current(client, log):
    log.append_decisions([serving(1, "new")])

    async def main():
        async with client.run() as run:
            return await run.aassign("old")

    assert asyncio.run(main()).strategy == "new"


def test_a_store_that_was_replaced_is_followed_from_its_start(client, log, embedded_home):
    log.append_decisions([serving(9, "before")])
    assert client.assign().strategy == "before"
    client.record(success=True)
    assert client.flush(60)
    shutil.rmtree(embedded_home.rename(embedded_home.with_name("old")))
    fresh = SqliteLog(embedded_home)
    fresh.append_decisions([serving(1, "after")])
    client.record(success=True)
    wait_until(lambda: client.assign().strategy == "after" and fresh.ends() == {0: 1})
    fresh.close()


def test_another_follower_hears_each_decision_once(log, monkeypatch):
    class Kinds(list):
        def hear(self, decision):
            self.append(decision.kind)

    monkeypatch.setattr(followers, "FOLLOWERS", (*followers.FOLLOWERS, Kinds))
    log.append_decisions([decision(1, kind="first"), decision(2, kind="second")])
    assert Client("a", wait=60).following(Kinds) == ["first", "second"]
