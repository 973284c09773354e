import pytest

from strop_processors.experiments import run_log
from strop_processors.experiments.learner import Experiments
from strop_processors.experiments.recorder import ENDED_EXPERIMENTS
from strop_processors.experiments.state import MAX_SLOTS
from strop_schemas.errors import BadEvent
from strop_schemas.strategies import slot_state_of
from tests.support.folding import assert_pure_fold
from tests.support.trials import AUTO_APPLY, TICK, Trial, started

CLEAR_WIN = {"a": 0.6, "b": 0.92}
EQUAL = {"a": 0.9, "b": 0.9}
STOP = {"type": "experiment_stopped", "experiment": "e"}


def policy(**settings):
    return {"type": "policy_set", **settings}


def run_adaptively(trial, batches, rates):
    for _ in range(batches):
        weights = trial.serves()["experiment"]["weights"]
        trial.run(20, rates, share=weights, weights=weights)
    return trial


def test_a_start_tells_clients_what_to_serve():
    trial = Trial(started(configs={"b": {"model": "large"}}, weights={"a": 3, "b": 1}, sticky=True))
    state = slot_state_of(trial.decisions[0].evidence)
    assert (state.slot, state.strategy, state.experiment.sticky) == ("default", "a", True)
    assert state.experiment.weights == {"a": 0.75, "b": 0.25}
    assert state.experiment.configs == {"a": {}, "b": {"model": "large"}}


def test_a_win_carries_its_checklist_and_waits_for_the_minimum_sample():
    trial = Trial(started(min_sample=400)).run(399, CLEAR_WIN)
    assert trial.row()["blockers"] == ["the sample is 399, below the minimum of 400"]
    assert trial.row()["runs_needed"] == 1
    (won,) = trial.run(50, CLEAR_WIN).decided("experiment_won")
    assert (won.strategy, won.run_id) == ("b", "r400") and won.confidence > 0.9
    check = next(it for it in won.evidence["checks"] if it["name"] == "min_sample")
    assert (check["value"], check["relation"], check["threshold"], check["passed"]) == (400, "at least", 400, True)


def test_the_estimate_of_runs_needed_is_near_what_it_takes():
    def pairs(count):
        outcomes = [("a", n % 10 < 5) if n % 2 else ("b", n % 22 < 14) for n in range(count)]
        return [{"experiment": "e", "strategy": strategy, "success": success} for strategy, success in outcomes]

    confident = policy(min_confidence=0.9999)
    estimate = 110 + Trial(confident, started(), *pairs(110)).row()["runs_needed"]
    (won,) = Trial(confident, started(), *pairs(2000)).decided("experiment_won")
    assert estimate == pytest.approx(won.evidence["runs"], rel=0.2)


@pytest.mark.parametrize(("setting", "measure"), [({}, "duration_ms"), ({"cost_weight": 0.3}, "cost_usd")])
def test_speed_or_weighted_cost_can_win_at_equal_success(setting, measure):
    def amount(run):
        return 1 if run["strategy"] == "b" else 20

    trial = Trial(policy(min_sample=100, **setting), started()).run(2500, {"a": 0.97, "b": 0.98}, **{measure: amount})
    assert trial.decided("experiment_won") and trial.arm("b")[measure] == 1


def test_failing_fast_earns_nothing_and_speed_does_not_excuse_failures():
    def quick_failures(run):
        return 10 if run["strategy"] == "b" and not run["success"] else 1000

    trial = Trial(started()).run(2000, {"a": 0.6, "b": 0.6}, duration_ms=quick_failures)
    assert not trial.decided("experiment_won") and trial.arm("b")["gain_low"] < 0 < trial.arm("b")["gain_high"]
    trial = Trial(started()).run(3000, {"a": 0.9, "b": 0.8}, duration_ms=lambda run: 1000 ** (run["strategy"] == "a"))
    assert trial.kinds() == ["experiment_started", "strategy_dropped", "experiment_ended"]
    assert "success is more than 2 points below a" in trial.decided("strategy_dropped")[0].summary


def test_the_score_weights_are_fixed_at_the_start():
    trial = Trial(started(), policy(cost_weight=1.0))
    trial.run(1500, EQUAL, cost_usd=lambda run: 0.01 if run["strategy"] == "b" else 1.0)
    assert not trial.decided("experiment_won")


@pytest.mark.parametrize(("cheaper", "proposed"), [("a", False), ("b", True)])
def test_equal_strategies_tie_and_the_cheaper_is_named_but_never_applied(cheaper, proposed):
    trial = Trial(AUTO_APPLY, policy(tie_margin=0.06), started())
    trial.run(3000, EQUAL, cost_usd=lambda run: 0.01 if run["strategy"] == cheaper else 0.02).send(TICK)
    (ended,) = trial.decided("experiment_ended")
    assert (ended.evidence["result"], ended.strategy, trial.row()["cheaper"]) == ("tie", cheaper, cheaper)
    assert f"{cheaper} is the cheaper, 50.0% below" in ended.summary
    assert bool(trial.decided("strategy_proposed")) == proposed
    assert trial.serves() == {"slot": "default", "strategy": "a", "config": {}, "experiment": None}


def test_the_maximum_sample_ends_it():
    trial = Trial(started(max_sample=133)).run(300, EQUAL)
    assert (trial.row()["result"], trial.row()["runs"]) == ("inconclusive", 133)


def test_a_losing_arm_is_dropped_and_the_rest_go_on():
    rates = {"a": 0.7, "b": 0.3, "c": 0.7}
    trial = Trial(started(*rates)).run(600, rates)
    assert [decision.strategy for decision in trial.decided("strategy_dropped")] == ["b"]
    assert trial.serves()["experiment"]["weights"] == {"a": 0.5, "c": 0.5}
    assert trial.run(600, {"a": 0.7, "c": 0.7}).row()["status"] == "running"


def test_adaptive_allocation_favours_the_best_with_few_decisions():
    rates = {"a": 0.6, "b": 0.6, "c": 0.75, "d": 0.58}
    trial = run_adaptively(Trial(started(*rates, allocation="adaptive")), 150, rates)
    weights = trial.serves()["experiment"]["weights"]
    assert weights["a"] == pytest.approx(0.4, abs=1e-3) and weights["c"] > 0.45 and min(weights.values()) >= 0.02
    assert sum(weights.values()) == pytest.approx(1)
    assert [decision.strategy for decision in trial.decided("experiment_won")] == ["c"]
    assert 1 <= len(trial.decided("weights_refreshed")) <= 20
    assert not trial.decided("experiment_held")


def test_runs_that_could_not_have_been_drawn_are_named_and_not_counted():
    trial = Trial(started(allocation="adaptive")).run(5, EQUAL).run(2, {"z": 0.5}, weights={"a": 0.5, "z": 0.5})
    trial.run(1, {"b": 0.5}, weights={"a": 1, "b": 0}).run(9, EQUAL, experiment=None).run(9, EQUAL, experiment="other")
    assert (trial.row()["runs"], trial.row()["unusable_runs"]) == (0, 8)
    assert "8 runs are not counted" in trial.row()["blockers"][-1]


@pytest.mark.parametrize("silent", ["a", "b"])
def test_three_equal_arms_with_0_500_and_500_runs_are_held(silent):
    trial = Trial(started("a", "b", "c")).run(1000, {name: 0.6 for name in "abc" if name != silent})
    (held,) = trial.decided("experiment_held")
    assert f"{silent} has reported no runs" in held.summary
    assert (trial.row()["status"], trial.row()["hold"]) == ("held", "silent_arm")


def test_a_challenger_that_falls_silent_holds_the_experiment():
    trial = Trial(started()).run(600, EQUAL).run(200, {"a": 0.9})
    assert "b has reported nothing since its run" in trial.row()["blockers"][0]


def test_a_wrong_split_holds_back_even_a_clear_win_until_it_clears():
    trial = Trial(AUTO_APPLY, started(min_sample=400)).run(500, CLEAR_WIN, share={"a": 0.7, "b": 0.3})
    assert trial.kinds() == ["experiment_started", "experiment_held"] and trial.row()["hold"] == "wrong_split"
    trial.run(300, CLEAR_WIN, share={"a": 0.25, "b": 0.75})
    assert trial.kinds()[2:4] == ["experiment_resumed", "experiment_won"]


def test_experiments_in_several_slots_share_runs():
    trial = Trial(started(), started("small", "large", experiment="size", slot="model"))

    def model(_):
        drawn = {"slot": "model", "experiment": "size", "strategy": trial.rng.choice(["small", "large"])}
        return [drawn, drawn]

    trial.run(400, CLEAR_WIN, other_slots=model)
    assert [decision.experiment for decision in trial.decided("experiment_won")] == ["e"]
    assert (trial.row("size")["runs"], trial.row("size")["status"]) == (400, "running")


def test_earlier_runs_narrow_the_interval():
    def width(trial):
        arm = trial.send(started()).run(200, {"a": 0.6, "b": 0.6}).arm("b")
        return arm["gain_high"] - arm["gain_low"]

    assert width(Trial(tasks=500).run(5000, {"a": 0.6}, experiment=None)) < 0.92 * width(Trial(tasks=500))


def test_sticky_keys_win_by_their_mean_outcomes():
    trial = Trial(started(sticky=True))
    runs = [run | {"sticky_key": run["run_id"]} for run in trial.make(400, CLEAR_WIN)]
    trial.feed([run | {"run_id": f"{run['run_id']}.{turn}"} for run in runs for turn in range(3)])
    assert trial.decided("experiment_won")
    assert (trial.row()["runs"], trial.row()["sample"] + trial.row()["settling"]) == (1200, 400)


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([started(), started(experiment="f")], "slot 'default' already runs the experiment 'e'"),
        ([started(), STOP, started()], "already used"),
        ([STOP], "was never started"),
        ([started(), STOP, STOP], "has already ended"),
        ([started(experiment=f"e{n}", slot=f"s{n}") for n in range(MAX_SLOTS + 1)], "may have 32 slots"),
    ],
)
def test_an_event_that_makes_no_sense_now_is_refused(events, cause):
    (refusal,) = Trial(*events).rejected
    assert cause in refusal


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (started("a"), "at least 2"),
        (started("a", "a"), "repeated"),
        (started(baseline="z"), "not among the strategies"),
        (started(configs={"z": {}}), "not among the strategies"),
        (started(configs={"b": {"n": 2**70}}), "64 bits"),
        (started(configs={"b": {"n": float("nan")}}), "finite"),
        (started(configs={"b": {"prompt": "x" * 200_000}}), "131,072 bytes"),
        (started(weights={"a": 1}), "one for each"),
        (started(weights={"a": 1, "b": 0}), "greater than or equal"),
        (started(allocation="adaptive", sticky=True), "would move keys"),
        (started(min_sample=9, max_sample=8), "below min_sample"),
        ({"type": "rollback_requested"}, "either a decision_id or a cycle"),
    ],
)
def test_a_malformed_event_is_refused(event, cause):
    with pytest.raises(BadEvent, match=cause):
        Trial(event)


def test_the_order_of_keys_in_weights_changes_nothing():
    def decisions(weights):
        trial = Trial(started("a", "b", "c", weights=weights))
        return trial.run(900, CLEAR_WIN | {"c": 0.3}, share=dict(sorted(weights.items())), weights=weights).decisions

    assert decisions({"a": 0.3, "b": 0.6, "c": 0.1}) == decisions({"c": 0.1, "b": 0.6, "a": 0.3})


def test_state_and_history_are_bounded(monkeypatch):
    monkeypatch.setattr(run_log, "KEPT_RUNS", 3_000)
    trial = Trial(policy(tie_margin=0, min_confidence=0.9999), started()).run(12_000, EQUAL)
    learner = trial.fleet["a"].learner(Experiments).state
    assert len(learner.experiments["e"].sample.log.rows) < 5_000
    assert 20 < len(trial.reports("experiment_history")) < 35
    for number in range(20):
        trial.send(started(experiment=f"e{number}", slot="other"), STOP | {"experiment": f"e{number}"})
    assert len(learner.experiments) <= ENDED_EXPERIMENTS + 2 and len(trial.reports("experiment")) == 21


def test_it_is_a_pure_fold():
    rates = {"a": 0.6, "b": 0.05, "c": 0.93}
    trial = Trial(policy(cost_weight=0.1)).run(100, {"a": 0.6}, experiment=None, duration_ms=5)
    run_adaptively(trial.send(started(*rates, allocation="adaptive", settle_runs=7)), 35, rates)
    trial.send({"type": "run_marked", "run_id": "r300", "mark": "false-pass"}, TICK, AUTO_APPLY)
    trial.send(started("x", "y", experiment="f", slot="tone", sticky=True))
    trial.run(200, {"x": 0.8, "y": 0.8}, experiment="f", slot="tone", sticky_key=lambda run: run["task"], cost_usd=1)
    trial.run(300, {"c": 0.93}, experiment=None).run(200, {"c": 0.4}, experiment=None)
    whole = assert_pure_fold(trial.events, range(1, len(trial.events), 61))
    assert whole.decided("strategy_dropped") and whole.decided("strategy_rolled_back")


@pytest.mark.parametrize("silent", ["a", "b"])
def test_there_is_no_gain_until_both_sides_have_runs(silent):
    arm = Trial(started()).run(150, {name: 0.8 for name in "ab" if name != silent}).arm("b")
    assert [arm[name] for name in ("gain", "gain_low", "gain_high", "confidence")] == [None] * 4


def test_a_winners_interval_and_confidence_agree_with_its_status():
    winners = []
    for seed in range(12):
        trial = Trial(started(), seed=seed).run(300, {"a": 0.6, "b": 0.72}).run(500, {"a": 0.62, "b": 0.6})
        points = trial.reports("experiment_history").values()
        winners += [arm for point in points for arm in point["arms"] if arm["status"] == "won"]
    assert len(winners) > 20
    assert all(0 < arm["gain_low"] <= arm["gain"] and arm["confidence"] > 0.9 for arm in winners)
