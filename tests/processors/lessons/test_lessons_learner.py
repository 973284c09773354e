from random import Random

import pytest

from tests.support.folding import Folding, assert_pure_fold

ADD = {"type": "lesson_added", "text": "Plan first."}
NO_CANARY = {"type": "policy_set", "lesson_canary": False}


def failures(error="KeyError: 'price'", count=5, **fields):
    return [{"run_id": f"f{n}", "task": f"t{n}", "success": False, "error": error} | fields for n in range(count)]


def mark(run_id, mark):
    return {"type": "run_marked", "run_id": run_id, "mark": mark}


def only(folding):
    (row,) = folding.reports("lesson").values()
    return row


def canary_runs(lesson_id, effect, count=6000, seed=1):
    rng = Random(seed)
    draws = [rng.random() < 0.25 for _ in range(count)]
    return [
        {"success": rng.random() < 0.7 + effect * given, "lessons" if given else "withheld_lessons": [lesson_id]}
        for given in draws
    ]


@pytest.mark.parametrize(
    ("events", "statuses"),
    [
        (failures(), ["canary"]),
        ([NO_CANARY, *failures()], ["active"]),
        ([NO_CANARY, *failures(source="ci")], ["proposed"]),
        (failures("Connection refused"), []),
        ([*failures(), mark("f0", "false-fail")], ["candidate"]),
        ([*failures(count=1), mark("f0", "confirmed-bug")], ["canary"]),
        ([*failures(count=1), mark("f0", "confirmed-bug"), mark("f0", "false-fail")], ["candidate"]),
        ([{"task": "t", "revision": "r", "success": n % 2 == 0, "error": "KeyError: 1"} for n in range(60)], []),
    ],
)
def test_what_failures_teach(events, statuses):
    assert [row["status"] for row in assert_pure_fold(events, [2]).reports("lesson").values()] == statuses


@pytest.mark.parametrize(("effect", "status"), [(0.05, "active"), (-0.15, "retired")])
def test_a_canary_decides(effect, status):
    start = [ADD | {"canary": True}]
    folding = assert_pure_fold(start + canary_runs(only(Folding(start))["lesson_id"], effect), [50, 900])
    assert only(folding)["status"] == status
    assert len(folding.decisions) < 12


def test_a_canary_with_no_withheld_runs_does_not_pass():
    folding = Folding([ADD | {"canary": True}])
    folding.feed([{"success": True, "lessons": [only(folding)["lesson_id"]]}] * 1000)
    assert only(folding)["status"] == "canary"


def test_a_mark_reopens_a_canary_that_rested_on_the_run():
    folding = Folding([ADD | {"canary": True}])
    runs = canary_runs(only(folding)["lesson_id"], 0.05, count=2000)
    last = folding.feed(runs).decided("lesson_promoted")[0].place
    helped = [str(n) for n, run in enumerate(runs, 2) if n <= last and run["success"] and "lessons" in run]
    folding.feed([mark(run_id, "false-pass") for run_id in helped[-5:]])
    assert len(folding.decided("lesson_canary_started")) >= 2
    assert "undecided again" in folding.decided("lesson_canary_started")[1].summary


def test_trust_rises_falls_and_follows_marks():
    folding = Folding([*[{"success": n % 10 > 0} for n in range(200)], ADD])
    given = {"lessons": [only(folding)["lesson_id"]]}
    assert only(folding.feed([given | {"success": True}] * 60))["trust"] == 1
    assert only(folding.feed(failures("Connection refused", 30, **given)))["trust"] == 1
    while only(folding)["status"] == "active":
        folding.feed([given | {"success": False}])
    assert only(folding)["status"] == "retired"
    assert only(folding.feed([mark(str(len(folding.outcomes)), "false-fail")]))["status"] == "active"


def test_a_proposal_needs_logged_runs_and_an_operator():
    proposal = {"type": "lesson_suggested", "text": "Use\npassword=hunter2hunter2", "run_ids": ["r"]}
    folding = Folding([NO_CANARY, proposal])
    approval = {"type": "lesson_approved", "lesson_id": only(folding)["lesson_id"]}
    assert only(folding)["text"] == "Use password=[redacted]"
    assert "replay check" in folding.feed([approval]).rejected[0]
    folding.feed([{"run_id": "r", "success": True}, {"type": "tick", "timestamp": "2026-01-01T00:00:00Z"}])
    assert only(folding)["status"] == "proposed"
    assert only(folding.feed([approval]))["status"] == "active"


def test_proposals_are_bounded_and_leave_room_for_operators():
    folding = Folding([{"success": True}, *({"type": "lesson_suggested", "text": f"n{n}"} for n in range(60)), ADD])
    assert (len(folding.reports("lesson")), len(folding.rejected)) == (51, 10)


def test_a_win_teaches_once_its_experiment_has_ended():
    rng = Random(1)
    start = {"type": "experiment_started", "experiment": "e", "baseline": "x", "strategies": ["x", "y"]}
    draws = [rng.choice("xy") for _ in range(400)]
    runs = [{"experiment": "e", "strategy": it, "success": rng.random() < (0.95 if it == "y" else 0.5)} for it in draws]
    folding = Folding([start, *runs])
    assert only(folding)["status"] == "candidate"
    folding.feed([{"type": "proposal_approved", "experiment": "e", "strategy": "y"}])
    assert only(folding)["status"] == "canary"
    assert only(folding.feed([{"type": "rollback_requested", "cycle": 1}]))["status"] == "retired"


def test_new_rules_adopt_what_stands():
    old, new = Folding([*failures(), ADD]), Folding([ADD | {"text": "Never recorded."}])
    for learner in new.fleet["a"].learners.values():
        learner.adopt([it for it in old.decisions if it.kind.startswith("lesson_")])
    assert len(old.fleet["a"].standing()["lessons"]) == 2
    assert new.fleet["a"].standing()["lessons"] == old.fleet["a"].standing()["lessons"]
