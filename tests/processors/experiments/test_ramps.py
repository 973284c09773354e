import pytest

from tests.support.folding import assert_pure_fold
from tests.support.trials import AUTO_APPLY, Loop, started

GOOD, RAMP = {"a": 0.8, "b": 0.95}, [0.05, 0.25, 0.5]


def shares(loop):
    states = [it.evidence["slot_state"]["experiment"] for it in loop.decisions if "slot_state" in it.evidence]
    return [state["weights"]["b"] for state in states if state]


def setting(**fields):
    return {"type": "experiment_set", "experiment": "e", **fields}


def test_a_challenger_passes_every_stage_before_it_is_applied():
    loop = Loop(AUTO_APPLY, started(ramp=RAMP)).follow(100, GOOD)
    assert loop.row()["stage"] == 1 and "a sample of 20 for b at this share" in loop.row()["stage_needs"][0]
    assert shares(loop.follow(2000, GOOD)) == RAMP and loop.serves()["strategy"] == "b"
    assert not loop.decided("experiment_held")
    assert_pure_fold(loop.events, range(1, len(loop.events), 173))


def test_a_harmful_challenger_never_gets_past_the_first_stage():
    loop = Loop(started(ramp=RAMP)).follow(3000, {"a": 0.9, "b": 0.65}, batch=100)
    assert shares(loop) == [0.05] and loop.row()["result"] == "baseline_kept"


def test_a_dear_challenger_stays_at_its_stage_and_the_row_says_why():
    loop = Loop(started(ramp=RAMP))
    loop.follow(2000, GOOD, batch=100, cost_usd=loop.priced(a=1, b=4))
    assert shares(loop) == [0.05] and "the cost of b shown to be at most 1.5 times" in loop.row()["stage_needs"][-1]


def test_sticky_keys_move_one_way_and_those_that_move_are_new_evidence():
    loop = Loop(started(ramp=RAMP, sticky=True))
    loop.follow(6000, GOOD, batch=100, key=lambda: loop.rng.randrange(1500))
    assert shares(loop) == RAMP and not loop.decided("experiment_held") and loop.decided("experiment_won")
    by_key = {}
    for run in loop.events[1:]:
        by_key.setdefault(run["sticky_key"], []).append(run["strategy"])
    assert all(seen == sorted(seen) for seen in by_key.values()) and loop.row()["sample"] > 1500
    assert_pure_fold(loop.events[:2500], range(1, 2500, 311))


def test_keys_that_got_both_strategies_hold_the_experiment():
    loop = Loop(started(sticky=True))
    loop.run(800, GOOD, sticky_key=lambda _: f"u{loop.rng.randrange(300)}")
    assert loop.row()["hold"] == "crossed_keys" and not loop.decided("experiment_won")


def test_setting_shares_ends_the_ramp_and_runs_must_then_log_their_weights():
    loop = Loop(started(ramp=RAMP), setting(weights={"a": 9, "b": 1})).follow(1500, GOOD, batch=100).run(7, GOOD)
    assert shares(loop) == [0.05, 0.1] and (loop.row()["stage"], loop.row()["unusable_runs"]) == (None, 7)
    assert shares(loop.send(setting(ramp=[0.3, 0.6])).follow(500, GOOD))[2:] == [0.3, 0.6]


@pytest.mark.parametrize(
    ("plan", "change", "cause"),
    [
        ({"sticky": True}, {"weights": {"a": 9, "b": 1}}, "one way only"),
        ({}, {"weights": {"a": 1, "c": 1}}, "one for each of a, b"),
        ({"per": ["topic"]}, {"ramp": [0.1]}, "sets its own shares"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused(plan, change, cause):
    assert cause in Loop(started(**plan), setting(**change)).rejected[0]
