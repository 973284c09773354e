"""Rollups change no answer."""

import random
from datetime import UTC, datetime

from strop.app.core import Caller, Session
from strop.app.explain import explain_decision
from strop.app.history import get_history
from strop.app.patterns import get_pattern
from strop.app.revisions import compare_sides
from strop_schemas.events import EVENT_TYPES
from strop_schemas.json_codec import parse_fields
from strop_streams import rollups
from strop_streams.clickhouse.parts import drop_rollups
from strop_streams.deletion.retention import prune
from strop_streams.rollups import roll_up
from strop_streams.store import open_store
from tests.support.mixed_events import MixedEvents
from tests.support.stores import places_holding

BLOCK = 150
VIEWS = ("task_rates", "flaky_tasks", "pattern_effects", "pattern_concentrations")
UNROLLED = "SELECT count() AS n FROM run_totals WHERE grain = 'run'"


def history(seed):
    rng, kinds = random.Random(seed), sorted(EVENT_TYPES.keys() - {"erasure_started", "runs_erased"})
    events = MixedEvents(seed)
    for step in ["policy_set", "experiment_started", *rng.choices(["runs"] * 2 * len(kinds) + kinds, k=45)]:
        events.add(step)
    return events.events


def use_small_blocks(store, monkeypatch):
    monkeypatch.setattr(rollups, "BLOCK_OFFSETS", BLOCK)
    with store.database() as database:
        block = f"bitShiftLeft(toUInt64(log_partition), 47) + intDiv(log_offset, {BLOCK})"
        database.execute(f"ALTER TABLE run_rows MODIFY COLUMN block MATERIALIZED {block}")


def learn(store, events):
    store.log.append([parse_fields(event) for event in events])
    store.learn()


def rounded(value):
    if isinstance(value, dict):
        return {name: rounded(it) for name, it in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return float(f"{value:.9g}") if isinstance(value, float) else value


def answers(store):
    session = Session(store, Caller.local())

    def ask(operation, **fields):
        answer = operation(session, operation.request(fields))
        return [it.model_dump() for it in answer] if isinstance(answer, list) else answer.model_dump()

    found = {view: session.query(f"SELECT * FROM {view} ORDER BY ALL") for view in VIEWS}
    scopes = "kind IN ('strategy_rolled_back', 'experiment_ended', 'flaky_detected', 'pattern_detected')"
    for row in session.query(f"SELECT max(decision_id) AS id FROM decisions WHERE {scopes} GROUP BY kind"):
        found[row["id"]] = ask(explain_decision, decision_id=row["id"], runs=40)["runs"]
    (pattern,) = session.query("SELECT pattern_id FROM patterns WHERE agent = 'a' ORDER BY count DESC, 1 LIMIT 1")
    found["pattern"] = ask(get_pattern, agent="a", **pattern)
    found["history"] = ask(get_history, agents=["a"], amounts=True, **pattern)
    found["period"] = ask(get_history, agents=["a"], points=1, since=datetime(2026, 1, 2, tzinfo=UTC))
    found["scores"] = session.query("SELECT sum(scored), sum(score) FROM run_totals WHERE grain IN ('task', 'run')")
    found["sides"] = ask(compare_sides, agent="a", before="old", after="new")
    assert all(found.values())
    return rounded(found)


def check_answers(store, monkeypatch):
    use_small_blocks(store, monkeypatch)
    events = history(seed=3)
    runs = [event for event in events if "type" not in event]
    learn(store, events[: len(events) * 3 // 4])
    roll_up(store)
    corrections = [
        {"type": "run_marked", "mark": "false-pass" if run["success"] else "false-fail"} | which
        if number % 2
        else {"type": "run_scored", "score": 0.123} | which
        for number, run in enumerate(runs[:200:7])
        if (which := {"agent": run["agent"], "run_id": run["run_id"]})
    ]
    learn(store, events[len(events) * 3 // 4 :] + corrections)
    with store.database() as database:
        # As after a crash.
        database.execute("INSERT INTO run_rows SELECT * FROM run_rows WHERE place % 3 = 0")
    partly_stale, unrolled = answers(store), store.query(UNROLLED)[0]["n"]
    roll_up(store)
    assert store.query(UNROLLED)[0]["n"] < 2 * BLOCK < unrolled < len(runs)
    rolled = answers(store)
    with store.database() as database:
        assert database.confined_to(["b"]).query("SELECT DISTINCT agent FROM run_totals") == [{"agent": "b"}]
        drop_rollups(database)
    assert answers(store) == rolled == partly_stale


def test_embedded(strop, monkeypatch):
    with open_store() as store:
        check_answers(store, monkeypatch)


def test_a_late_score_counts_at_once_and_slows_only_questions_about_scores(strop, monkeypatch):
    with open_store() as store:
        use_small_blocks(store, monkeypatch)
        learn(store, [{"agent": "a", "run_id": str(it), "success": True} for it in range(2 * BLOCK + 10)])
        roll_up(store)
        session, newest = Session(store, Caller.local()), str(2 * BLOCK)
        for run_id, score, mean, unrolled in ((newest, 1, 1, 10), ("0", 0.5, 0.75, BLOCK + 10)):
            learn(store, [{"type": "run_scored", "agent": "a", "run_id": run_id, "score": score}])
            (stretch,) = get_history(session, get_history.request({"agents": ["a"], "amounts": True, "points": 1}))
            assert (stretch.mean_score, store.query(UNROLLED)) == (mean, [{"n": unrolled}])
            assert store.query(UNROLLED.replace("run_totals", "run_sums")) == [{"n": 10}]


def test_on_a_server(cluster, monkeypatch):
    cluster.start_worker()
    with open_store() as store:
        use_small_blocks(store, monkeypatch)
        learn(store, [{"agent": "a", "run_id": str(it), "success": False} for it in range(BLOCK + 10)])
        roll_up(store)
        assert store.query(UNROLLED) == [{"n": 10}]
        learn(store, [{"type": "run_marked", "agent": "a", "run_id": "1", "mark": "false-fail"}])
        totals = "SELECT sum(runs) AS n, sum(passes) AS passed FROM run_totals WHERE grain IN ('task', 'run')"
        assert store.query(totals) == [{"n": BLOCK + 10, "passed": 1}]
        roll_up(store)
        prune(store, datetime.now(UTC))
        assert store.query(totals) == [{"n": 0, "passed": 0}]
        session = Session(store, Caller.local())
        (stretch,) = get_history(session, get_history.request({"agents": ["a"], "points": 1}))
        assert (stretch.runs, stretch.success_rate) == (BLOCK + 10, 1 / (BLOCK + 10))


def test_erased_names_leave_the_rollups(strop, embedded_home, monkeypatch):
    with open_store() as store:
        use_small_blocks(store, monkeypatch)
        learn(store, [{"agent": "a", "run_id": str(it), "task": "ottoline", "success": True} for it in range(BLOCK)])
        roll_up(store)
    assert "rollup_rows" in places_holding(embedded_home, "ottoline")["ottoline"]
    strop.output("erase", "--agent", "a", "--yes")
    assert places_holding(embedded_home, "ottoline") == {}
