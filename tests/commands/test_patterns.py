"""`strop patterns` and the pattern views, on the embedded store."""

import random

import pytest

TIMEOUT, PARSE, KEY = "Timed out after {}s", "Cannot parse reply {}", "KeyError: 'slot_{}'"


def run(n, error=None, **fields):
    failure = {"success": False, "error": error.format(n)} if error else {"success": True}
    return {"run_id": str(n), **failure, **fields}


def experiment(name="e", **plan):
    return {"type": "experiment_started", "experiment": name, "baseline": "a", "strategies": ["a", "b"], **plan}


def draw(rng, rates):
    return rng.choices([*rates, None], [*rates.values(), 1 - sum(rates.values())])[0]


def effects(strop):
    return {(row["agent"], row["category"]): row["effect"] for row in strop.sql("SELECT * FROM pattern_effects")}


def test_a_pattern_is_traced_to_its_strategy_task_and_revision(strop):
    rng, events = random.Random(1), [experiment()]
    for n in range(2000):
        strategy, task, revision = rng.choice("ab"), f"t{rng.randrange(40)}", f"r{n // 1000}"
        rates = {
            TIMEOUT: 0.1 if strategy == "a" else 0.01,
            PARSE: 0.06 if (strategy, revision) == ("b", "r1") else 0,
            KEY: 0.7 if task == "t7" else 0.02,
        }
        events.append(run(n, draw(rng, rates), strategy=strategy, task=task, revision=revision, experiment="e"))
    strop.ingest(events)
    assert effects(strop) == {("a", "timeout"): "removes", ("a", "parsing"): "brings", ("a", "crash"): "unclear"}
    found = strop.sql("SELECT * FROM pattern_concentrations JOIN patterns USING (agent, pattern_id)")
    assert {(row["category"], row["value"]) for row in found} == {
        ("timeout", "a"),
        ("parsing", "b"),
        ("parsing", "r1"),
        ("crash", "t7"),
    }
    (timeout,) = strop.json("patterns", "--category", "timeout")
    detail = strop.json("patterns", timeout["pattern_id"][:6])
    (effect,) = detail["effects"]
    assert effect["count"] + effect["baseline_count"] == timeout["count"]
    assert sum(row["count"] for row in detail["causes"]) == timeout["count"]
    assert effect["runs"] + effect["baseline_runs"] == 2000
    page = strop.output("patterns", timeout["pattern_id"])
    assert all(text in page for text in ("Timed out after <*>", "strategy a", "removes", timeout["mitigation"]))


def test_effects_follow_the_draws_and_not_the_traffic(strop):
    rng = random.Random(2)
    events = [experiment(allocation="adaptive") | {"agent": "drift"}, experiment(sticky=True) | {"agent": "sticky"}]
    events += [experiment(weights={"a": 9, "b": 1}) | {"agent": "uneven"}, experiment(slot="model") | {"agent": "slot"}]
    for n in range(1000):
        # The split moves to the challenger just as an outage begins.
        share = 0.1 if n < 500 else 0.9
        drawn = {"strategy": "ab"[rng.random() < share], "weights": {"a": 1 - share, "b": share}, "experiment": "e"}
        events.append(run(n, draw(rng, {TIMEOUT: share / 2}), agent="drift", **drawn))
        # One user, who fails every time, happens to be on the challenger.
        user = {"strategy": "ab"[n % 2], "sticky_key": str(n % 10), "experiment": "e"}
        events.append(run(n, TIMEOUT if n % 10 == 1 else None, agent="sticky", **user))
        strategy = "ab"[rng.random() < 0.1]
        events.append(run(n, draw(rng, {TIMEOUT: 0.2}), agent="uneven", strategy=strategy, experiment="e"))
        other = {"slot": "model", "strategy": rng.choice("ab"), "experiment": "e"}
        events.append(run(n, draw(rng, {TIMEOUT: 0.2 * (other["strategy"] == "a")}), agent="slot", other_slots=[other]))
    strop.ingest(events)
    assert {agent: effect for (agent, _), effect in effects(strop).items()} == {
        "drift": "unclear",
        "sticky": "unclear",
        "uneven": "unclear",
        "slot": "removes",
    }


def test_the_views_follow_merges_marks_and_silence(strop):
    strop.ingest([run(n, f"Call for {name} timed out") for n, name in enumerate(["ann", "bob"])])
    former = strop.sql("SELECT pattern_id FROM runs WHERE run_id = '1'")[0]["pattern_id"]
    assert "2 patterns below" in strop.call("patterns").err
    assert len(strop.json("patterns", "--all")) == 2
    marks = {"0": "confirmed-bug", "1": "false-fail", "20": "false-pass"}
    strop.ingest(
        [run(n, "Call for eve timed out" if n < 20 else None) for n in range(2, 400)]
        + [{"type": "run_marked", "run_id": run_id, "mark": mark} for run_id, mark in marks.items()]
    )
    (pattern,) = strop.json("patterns")
    assert (pattern["count"], pattern["trend"], pattern["cause"]) == (19, "stopped", "product_bug")
    assert pattern["first_seen"] < pattern["last_seen"]
    assert strop.json("patterns", former)["pattern_id"] == pattern["pattern_id"] != former
    rows = strop.sql("SELECT pattern_id, cause FROM runs WHERE run_id IN ('0', '1', '2', '20', '21') ORDER BY place")
    assert [row["cause"] for row in rows] == ["product_bug", "test_bug", "timeout", "unknown", None]
    assert [row["pattern_id"] for row in rows[:3]] == [pattern["pattern_id"]] * 3


def test_error_text_stays_text_and_wrong_calls_are_explained(strop):
    error = "[bold]Lost[/bold] \x1b]0;title\x07 ' OR 1=1 --\nsecond line"
    strop.ingest([run(n, error, agent=agent) for agent in "ab" for n in range(5)])
    listed = strop.call("patterns", "--limit", 1)
    pattern_id = strop.json("patterns")[0]["pattern_id"]
    for page in (listed.out, strop.output("patterns", pattern_id, "--agent", "b")):
        assert "[bold]Lost[/bold]" in page
        assert "\x1b" not in page
    assert "1 more" in listed.err
    assert "no agent is named" in strop.call("patterns", "--agent", "' OR 1=1 --").err
    assert strop.json("patterns", "--category", "' OR 1=1 --") == []
    for arguments, cause in ([pattern_id], "its agent"), (["'"], "no pattern"), (["--cause", "luck"], "product_bug"):
        result = strop.call("patterns", *arguments)
        assert (result.code, cause in result.err) == (2, True)


def test_a_pattern_that_is_long_unseen_has_no_high_recent_share(strop):
    for agent, silence in (("stopped", 1480), ("fading", 100)):
        strop.ingest([run(n, TIMEOUT if n < 100 else None, agent=agent) for n in range(100 + silence)])
    found = {it["agent"]: (it["trend"], it["rate"], it["runs_since"]) for it in strop.json("patterns")}
    assert found == {"stopped": ("stopped", 0, 1480), "fading": ("falling", 0.03, 100)}


def test_patterns_are_ranked_by_what_they_cost_beside_failures_without_text(strop):
    events = [run(n, KEY, cost_usd=0.01, duration_ms=100, tokens=10) for n in range(20)]
    events += [run(n, TIMEOUT, cost_usd=0.02, duration_ms=30_000, tokens=1) for n in range(20, 26)]
    events += [run(n, "Tool 'x' not found", cost_usd=1) for n in range(30, 35)]
    events += [{"run_id": f"s{n}", "success": False, "cost_usd": 2} for n in range(4)]
    strop.ingest(events + [{"type": "run_marked", "run_id": it, "mark": "false-fail"} for it in ("20", "s0")])

    def first(by):
        return strop.json("patterns", "--by", by)[0]

    assert [first(by)["category"] for by in ("count", "cost", "time", "tokens")] == [
        *("crash", "tool_misuse", "timeout", "crash")
    ]
    assert (first("cost")["cost_usd"], first("time")["duration_ms"], first("tokens")["tokens"]) == (5, 150_000, 200)
    assert "3 failures had no error text, and so no pattern ($6.00)" in strop.output("patterns")
    assert len(strop.json("patterns", "--category", "tool misuse")) == 1


def test_failed_steps_form_patterns_with_what_they_change(strop, monkeypatch):
    rng, events = random.Random(3), []
    for n in range(1000):
        is_refused, steps = n % 2, [{"tool": "cache", "error": f"Entry {n} has expired"}] * 2 * (rng.random() < 0.3)
        steps += [{"tool": "db", "error": "ConnectionRefusedError: [Errno 111]"}] * is_refused
        fields = {"cost_usd": rng.uniform(0, 0.02) + 0.01 * is_refused, "duration_ms": rng.uniform(900, 1100)}
        success = rng.random() < 0.9 - 0.3 * is_refused
        events.append(run(n, failed_steps=steps, trace_id=f"t/{n}", **fields) | {"success": success})
    strop.ingest(events)
    db, cache = strop.json("patterns")
    assert (db["tool"], db["count"], db["category"], db["duration_ms"]) == ("db", 500, "network", None)
    assert db["success_change"] == pytest.approx(-0.3, abs=db["success_margin"]) and db["success_margin"] < 0.06
    assert db["cost_usd"] == pytest.approx(5, rel=0.1)
    assert cache["count"] == sum(len(it["failed_steps"]) >= 2 for it in events)
    assert abs(cache["success_change"]) < cache["success_margin"] and cache["cost_usd"] is None
    monkeypatch.setenv("STROP_TRACE_URL", "https://traces.example/{trace_id}")
    page = strop.output("patterns", db["pattern_id"])
    assert all(text in page for text in ("success -", "no change shown in time", "https://traces.example/t%2F999"))
