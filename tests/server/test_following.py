from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from strop.server import decision_index
from strop.server.decision_index import DecisionIndex
from strop_schemas.decision import Decision
from strop_schemas.redaction import hashed_key
from tests.support.cluster import wait_until
from tests.support.server import serving

START = {"type": "experiment_started", "agent": "a", "experiment": "e1", "baseline": "x", "strategies": ["x", "y"]}


def decision(agent, seq):
    fields = {"kind": "pattern_detected", "subject": "p", "summary": "", "place": seq, "evidence": {}}
    return Decision(decision_id=f"{agent}{seq}", agent=agent, seq=seq, **fields)


def page(server, **parameters):
    reply = server.get("/v1/decisions", params=parameters).raise_for_status().json()
    return [it["decision_id"] for it in reply["decisions"]], reply["cursor"]


def test_one_decision_wakes_more_clients_than_there_are_threads_and_no_others(lazy_server):
    with ThreadPoolExecutor(62) as pool:
        waiting = [pool.submit(page, lazy_server, agent="a", wait=60) for _ in range(60)]
        fleet, other = pool.submit(page, lazy_server, wait=60), pool.submit(page, lazy_server, agent="b", wait=60)
        wait_until(lambda: lazy_server.metric("strop_waiting_clients") == 62)
        lazy_server.store.log.append_decisions([decision("a", 1)])
        assert [it.result()[0] for it in (*waiting, fleet)] == [["a1"]] * 61
        assert not other.done()
        lazy_server.store.log.append_decisions([decision("b", 1)])
        assert other.result()[0] == ["b1"]


def test_cursors_give_each_decision_once_and_hold_on_another_server(lazy_server, monkeypatch):
    monkeypatch.setattr(decision_index, "PAGE", 2)
    lazy_server.store.log.append_decisions([decision(*it) for it in (("a", 1), ("b", 1), ("a", 2), ("a", 3))])
    first, cursor = page(lazy_server, agent="a", wait=60)
    _, fleet_cursor = page(lazy_server)
    assert page(lazy_server, after=fleet_cursor, wait=0.01) == ([], fleet_cursor)
    lazy_server.store.log.append_decisions([decision("b", 2)])
    assert page(lazy_server, after=fleet_cursor, wait=60)[0] == ["b2"]
    with serving() as second:
        rest, cursor = page(second, agent="a", after=cursor)
        assert (first, rest) == (["a1", "a2"], ["a3"])
        assert page(second, agent="a", after=cursor) == ([], cursor)
        assert page(second, after=fleet_cursor)[0][-1] == "b2"
        assert page(second, agent="b", after="999")[0] == ["b1", "b2"]


def test_the_fleets_pages_cover_every_partition_and_drop_repeats(monkeypatch):
    monkeypatch.setattr(decision_index, "PAGE", 2)
    index = DecisionIndex()
    index.add([decision("a", 1), decision("a", 2), decision("a", 3)], {3: 3})
    index.add([decision("b", 1)], {3: 3, 0: 1})
    index.add([decision("a", 3), decision("a", 4)], {3: 5, 0: 1})
    seen, cursor = [], ""
    while (found := index.fleet_page(cursor, lambda _: True)).decisions:
        seen, cursor = seen + [Decision.model_validate_json(it).decision_id for it in found.decisions], found.cursor
    assert seen == ["a1", "a2", "a3", "a4", "b1"]


def test_wrong_parameters_are_named(lazy_server):
    for path, name in [
        ("decisions?after=x", "after"),
        ("decisions?agent=a&after=0-1", "after"),
        ("decisions?wait=-1", "wait"),
        ("decisions?wait=nan", "wait"),
        ("assignment", "agent"),
    ]:
        reply = lazy_server.get(f"/v1/{path}")
        assert (reply.status_code, reply.json()["detail"].split(":")[0]) == (400, name)


def assigned(server, **parameters):
    return server.get("/v1/assignment", params={"agent": "a"} | parameters).raise_for_status().json()


def test_an_assignment_draws_and_its_fields_count_in_the_experiment(server):
    before = {"strategy": "x", "config": {}, "log": {"agent": "a", "slot": "default", "strategy": "x"}}
    assert assigned(server, default="x") == before
    assert assigned(server)["strategy"] is None
    server.post("/v1/events", json=START | {"configs": {"y": {"retries": 2}}}, headers=server.bearer("operator"))
    wait_until(lambda: assigned(server)["strategy"])
    draws = [assigned(server) for _ in range(40)]
    assert {it["strategy"]: it["config"] for it in draws} == {"x": {}, "y": {"retries": 2}}
    server.post("/v1/events", json=[it["log"] | {"success": True} for it in draws])
    arms = server.sql("SELECT strategy, runs FROM experiment_arms")
    assert {arm["strategy"]: arm["runs"] for arm in arms} == Counter(it["strategy"] for it in draws)


def test_a_sticky_key_keeps_its_strategy(server):
    server.post("/v1/events", json=START | {"sticky": True}, headers=server.bearer("operator")).raise_for_status()
    wait_until(lambda: assigned(server)["strategy"])
    rounds = [[assigned(server, key=f"user {number}")["log"] for number in range(20)] for _ in range(2)]
    assert rounds[0] == rounds[1]
    assert {it["strategy"] for it in rounds[0]} == {"x", "y"}
    assert rounds[0][0]["sticky_key"] == hashed_key("user 0")
