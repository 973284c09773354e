from random import Random

import pytest

from strop.client.briefs import Briefs
from strop_schemas.lessons import LessonState
from tests.support.folding import Folding, assert_pure_fold
from tests.support.ordinary import steady, tick

ADD = {"type": "lesson_added", "text": "Plan first."}
NO_CANARY = {"type": "policy_set", "lesson_canary": False}
ERROR = "ValueError: no order for Jo Doe of 1 High Street"


def failures(error=ERROR, count=6, **fields):
    return [{"run_id": f"f{n}", "task": f"t{n}", "success": False, "error": error} | fields for n in range(count)]


def mark(run_id, mark, **fields):
    return {"type": "run_marked", "run_id": run_id, "mark": mark, **fields}


BUG = mark("f0", "confirmed-bug", note="Ask for the order's id.")


def only(folding):
    (row,) = folding.reports("lesson").values()
    return row | row["lesson"]


def drawn_runs(lesson_id, effect, count=3000, seed=1, share=0.5, rate=0.7):
    rng = Random(seed)
    draws = [rng.random() < share for _ in range(count)]
    return [
        {"success": rng.random() < rate + effect * given, "lessons" if given else "withheld_lessons": [lesson_id]}
        for given in draws
    ]


@pytest.mark.parametrize(
    ("events", "statuses"),
    [
        (failures(), []),
        ([*failures(), mark("f0", "confirmed-bug")], []),
        ([*failures(), BUG], ["canary"]),
        ([NO_CANARY, *failures(), BUG], ["active"]),
        ([NO_CANARY, *failures(source="ci"), BUG], ["proposed"]),
        ([{"type": "policy_set", "lesson_approval": True}, *failures(), BUG], ["proposed"]),
        ([*failures(), BUG, mark("f0", "false-fail")], ["candidate"]),
        ([*failures(success=True), mark("f0", "false-pass")], ["canary"]),
    ],
)
def test_only_marks_make_failures_teach_and_never_in_the_run_s_words(events, statuses):
    rows = assert_pure_fold(events, [2]).reports("lesson").values()
    assert [row["lesson"]["status"] for row in rows] == statuses
    assert "Jo Doe" not in str(list(rows))


@pytest.mark.parametrize(("effect", "status"), [(0.1, "active"), (-0.15, "retired")])
def test_a_canary_decides(effect, status):
    start = [ADD | {"canary": True}]
    folding = assert_pure_fold(start + drawn_runs(only(Folding(start))["lesson_id"], effect), [50, 901])
    assert only(folding)["status"] == status
    assert len([it for it in folding.decisions if it.kind.startswith("lesson_")]) < 8


def test_a_lesson_that_does_nothing_is_seldom_promoted():
    start = [{"type": "policy_set", "lesson_canary_runs": 1500}, ADD | {"canary": True}]
    lesson_id = only(Folding(start))["lesson_id"]
    ends = [only(Folding(start + drawn_runs(lesson_id, 0, 1500, seed))) for seed in range(30)]
    assert sum(row["status"] == "retired" for row in ends) >= 27
    assert sum("not shown to help" in row["reason"] for row in ends) >= 24


def test_a_canary_with_no_withheld_runs_does_not_pass():
    folding = Folding([ADD | {"canary": True}])
    folding.feed([{"success": True, "lessons": [only(folding)["lesson_id"]]}] * 1000)
    assert only(folding)["status"] == "canary"


def test_a_mark_reopens_a_canary_that_rested_on_the_run():
    folding = Folding([ADD | {"canary": True}])
    runs = drawn_runs(only(folding)["lesson_id"], 0.1, count=1500)
    last = folding.feed(runs).decided("lesson_promoted")[0].place
    helped = [str(n) for n, run in enumerate(runs, 2) if n <= last and run["success"] and "lessons" in run]
    folding.feed([mark(run_id, "false-pass") for run_id in helped[-5:]])
    assert any("undecided again" in it.summary for it in folding.decided("lesson_canary_started"))


@pytest.mark.parametrize(("effect", "rate", "status"), [(0, 0.5, "active"), (-0.4, 0.9, "retired")])
def test_a_lesson_that_loses_trust_is_tested_again_and_retires_only_if_to_blame(effect, rate, status):
    folding = Folding([*steady(200, 10), ADD])
    lesson_id = only(folding)["lesson_id"]
    assert only(folding.feed(steady(60, lessons=[lesson_id])))["trust"] == 1
    assert only(folding.feed(failures("Connection refused", 30, lessons=[lesson_id])))["trust"] == 1
    while only(folding)["status"] == "active":
        folding.feed(steady(2, 2, lessons=[lesson_id]))
    assert (only(folding)["status"], only(folding)["share"], only(folding)["retest"]) == ("canary", 0.8, True)
    while only(folding)["status"] == "canary":
        folding.feed(drawn_runs(lesson_id, effect, 50, len(folding.outcomes), share=0.8, rate=rate))
    assert only(folding)["status"] == status


def test_a_proposal_needs_logged_runs_and_an_operator():
    proposal = {"type": "lesson_suggested", "text": "Use\npassword=hunter2hunter2", "run_ids": ["r"]}
    folding = Folding([NO_CANARY, proposal])
    approval = {"type": "lesson_approved", "lesson_id": only(folding)["lesson_id"]}
    assert only(folding)["text"] == "Use password=[redacted]"
    assert "no logged run supports it" in folding.feed([approval]).rejected[0]
    assert only(folding.feed([{"run_id": "r", "success": True}, tick()]))["status"] == "proposed"
    assert (only(folding.feed([approval]))["status"], only(folding)["batch"]) == ("active", 2)


def test_only_an_operator_may_put_an_address_in_a_lesson():
    text = {"text": "Write to help@example.com."}
    assert only(Folding([ADD | text]))["text"] == text["text"]
    assert "example.com" not in only(Folding([{"type": "lesson_suggested"} | text]))["text"]


def test_proposals_are_bounded_and_leave_room_for_operators():
    folding = Folding([{"success": True}, *({"type": "lesson_suggested", "text": f"n{n}"} for n in range(60)), ADD])
    assert (len(folding.reports("lesson")), len(folding.rejected)) == (51, 10)


def test_a_setting_that_is_gone_is_still_read_in_the_log():
    folding = Folding([{"type": "policy_set", "lesson_support": 3, "retries": 1}])
    assert (folding.rejected, folding.decisions[0].summary) == ([], "Policy changed: retries = 1")


def test_new_rules_keep_what_an_operator_wrote_or_read_and_take_out_the_rest():
    added = Folding([ADD]).decisions[0]
    earlier = [added] + [
        added.model_copy(update={"evidence": added.evidence | {"lesson": added.evidence["lesson"] | fields}})
        for fields in (
            {"lesson_id": "pattern", "source": "pattern", "quote": ERROR, "approved": False},
            {"lesson_id": "win", "source": "win", "approved": False},
            {"lesson_id": "mark", "source": "mark", "quote": ERROR, "approved": False},
            {"lesson_id": "read", "source": "pattern", "quote": "KeyError: 'price'"},
        )
    ]
    briefs = Briefs()
    for decision in earlier:
        briefs.hear(decision)
    assert set(briefs.brief().lessons) == {added.subject, "read"}, "even before the store is upgraded"
    folding = Folding([ADD | {"text": "Never recorded."}])
    agent = folding.fleet["a"]
    for learner in agent.learners.values():
        learner.adopt(earlier)
    agent.decide("rules_changed", "2", "", {})
    agent.announce()
    assert set(agent.standing()["lessons"]) == {added.subject, "read"}
    moved = [LessonState(**it.evidence["lesson"]) for it in agent.take_decisions()[1:]]
    assert {it.lesson_id: it.status for it in moved} == {"pattern": "retired", "win": "retired", "mark": "proposed"}
