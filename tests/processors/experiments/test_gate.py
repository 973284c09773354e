import pytest

from strop_processors.experiments.learner import Experiments
from tests.support.trials import AUTO_APPLY, TICK, Loop, Trial, started, verdict

CLEAR_WIN = {"a": 0.6, "b": 0.93}
CONFIGS = {"a": {"retries": 1}, "b": {"retries": 3}}


def rollback(**target):
    return {"type": "rollback_requested", **target}


def applied_trial(*events, seed=1):
    trial = Trial(AUTO_APPLY, *events, started(configs=CONFIGS), seed=seed).run(400, CLEAR_WIN)
    assert trial.serves() == {"slot": "default", "strategy": "b", "config": {"retries": 3}, "experiment": None}
    return trial


def win_in_slots(trial, *slots):
    for slot in slots:
        trial.send(started(experiment=slot, slot=slot)).run(400, CLEAR_WIN, experiment=slot, slot=slot)
    return trial


def current(trial):
    return {slot: row["strategy"] for slot, row in trial.reports("strategy").items()}


def blockers(trial):
    (proposal,) = [row for row in trial.reports("proposal").values() if row["status"] == "open"]
    return " | ".join(proposal["blockers"])


def test_by_default_a_winner_is_only_proposed_until_auto_apply_is_set():
    trial = Trial(started()).run(400, CLEAR_WIN).send(TICK)
    assert trial.kinds() == ["experiment_started", "experiment_won", "strategy_proposed"]
    assert blockers(trial) == "auto-apply is off, so it needs an approval"
    (applied,) = trial.send(AUTO_APPLY).decided("strategy_applied")
    assert applied.evidence["automatic"] and all(check["passed"] for check in applied.evidence["checks"])


def test_a_gain_from_40_to_60_is_proposed_with_the_floor_named_and_applied_once_that_clears():
    trial = Trial(AUTO_APPLY, started()).run(1000, {"a": 0.4, "b": 0.6})
    assert "floor of 80%" in trial.decided("strategy_proposed")[0].summary
    assert "floor of 80%" in blockers(trial) and "|" not in blockers(trial)
    assert trial.send({"type": "policy_set", "min_success": 0.5}).serves()["strategy"] == "b"


def test_a_proposal_is_applied_once_more_runs_clear_the_floor():
    trial = Trial(AUTO_APPLY, started()).run(3000, {"a": 0.4, "b": 0.85})
    assert trial.kinds()[1:] == ["experiment_won", "strategy_proposed", "strategy_applied", "experiment_ended"]


def test_one_ci_run_in_the_evidence_leaves_it_to_an_operator():
    trial = Trial(AUTO_APPLY, started()).run(1, CLEAR_WIN, source="ci").run(600, CLEAR_WIN).send(TICK)
    assert blockers(trial) == "the evidence includes CI runs, which only propose"


def test_unrandomised_runs_apply_nothing():
    assert Trial(AUTO_APPLY, started()).run(1000, CLEAR_WIN, experiment=None).kinds() == ["experiment_started"]


def test_a_fourth_application_waits_for_the_tick_and_approvals_are_not_limited():
    trial = win_in_slots(Trial(AUTO_APPLY), "s1", "s2", "s3", "s4")
    assert blockers(trial) == "this cycle has had its 3 automatic applications"
    win_in_slots(trial, "s5").send(verdict("approved", experiment="s5"))
    assert current(trial) == {"s1": "b", "s2": "b", "s3": "b", "s4": "a", "s5": "b"}
    assert trial.send(TICK).serves("s4")["strategy"] == "b"


def test_a_stopped_experiments_proposal_needs_an_approval():
    trial = Trial(started()).run(400, CLEAR_WIN).send({"type": "experiment_stopped", "experiment": "e"}, AUTO_APPLY)
    assert "was stopped" in blockers(trial)
    (applied,) = trial.send(verdict("approved", by="ops", note="fine")).decided("strategy_applied")
    assert (applied.evidence["automatic"], applied.evidence["by"], applied.evidence["note"]) == (False, "ops", "fine")


def test_a_rejection_takes_the_strategy_out_for_good():
    trial = Trial(started()).run(400, CLEAR_WIN).send(verdict("rejected"), AUTO_APPLY, verdict("approved"))
    assert trial.run(400, CLEAR_WIN).kinds()[3:] == ["proposal_rejected", "strategy_dropped", "experiment_ended"]
    assert trial.serves()["experiment"] is None and "it was rejected" in trial.rejected[0]


def test_applying_one_winner_supersedes_the_others():
    trial = Trial(started("a", "b", "c")).run(900, CLEAR_WIN | {"c": 0.9}).send(verdict("approved", "c"))
    statuses = {row["strategy"]: row["status"] for row in trial.reports("proposal").values()}
    assert statuses == {"b": "superseded", "c": "applied"}


def test_the_next_experiment_must_start_from_what_is_applied():
    trial = applied_trial()
    trial.send(started("a", "c", experiment="f"), started("b", "c", experiment="f", configs={"b": {"retries": 9}}))
    assert "the baseline must be 'b'" in trial.rejected[0] and "another config" in trial.rejected[1]
    assert trial.send(started("b", "c", experiment="f")).serves()["experiment"]["configs"]["b"] == CONFIGS["b"]


def test_a_rollback_restores_the_config_and_only_an_approval_applies_it_again():
    trial = applied_trial()
    undo = rollback(decision_id=trial.decided("strategy_applied")[0].decision_id)
    trial.send(started("b", "c", experiment="f"), undo, undo, TICK).run(400, CLEAR_WIN)
    assert trial.serves() == {"slot": "default", "strategy": "a", "config": {"retries": 1}, "experiment": None}
    assert trial.row("f")["result"] == "superseded" and "still in force" in trial.rejected[0]
    assert trial.send(verdict("approved")).serves()["config"] == CONFIGS["b"]


def test_a_cycles_rollback_undoes_that_cycle_only():
    trial = win_in_slots(win_in_slots(Trial(AUTO_APPLY), "s1").send(TICK), "s2", "s3").send(TICK)
    win_in_slots(trial, "s4").send(rollback(cycle=2), rollback(cycle=9))
    assert current(trial) == {"s1": "b", "s2": "a", "s3": "a", "s4": "b"}
    assert trial.rejected == ["no strategy that was applied in cycle 9 is still in force"]


def test_applications_in_one_slot_are_undone_newest_first():
    trial = applied_trial().send(started("b", "c", experiment="f")).run(600, {"b": 0.88, "c": 0.995}, experiment="f")
    first, second = trial.decided("strategy_applied")
    trial.send(rollback(decision_id=first.decision_id))
    assert f"roll back decision {second.decision_id} first" in trial.rejected[0]
    assert trial.send(rollback(cycle=1)).serves()["strategy"] == "a"


def test_the_guard_rolls_back_a_drop_soon_and_nothing_before_it():
    delays = []
    for seed in range(9):
        trial = applied_trial(seed=seed).run(1500, {"b": 0.93}, experiment=None).run(500, {"b": 0.78}, experiment=None)
        (undone,) = trial.decided("strategy_rolled_back")
        assert undone.evidence["cause"] == "guard" and trial.serves()["strategy"] == "a"
        assert undone.evidence["guard"]["observed"] < undone.evidence["guard"]["expected"] - 0.08
        delays.append(int(undone.run_id[1:]) - 1900)
    assert min(delays) > 0 and sorted(delays)[4] < 150


def test_the_guard_ignores_a_shift_to_harder_known_tasks():
    trial = applied_trial().run(2500, {"b": 0.93}, experiment=None)
    hardest = {f"t{task}" for task in trial.ease.argsort()[:12]}
    runs = [run for run in trial.make(3000, {"b": 0.93}, experiment=None) if run["task"] in hardest]
    assert sum(run["success"] for run in runs) / len(runs) < 0.8
    assert not trial.feed(runs).decided("strategy_rolled_back")


@pytest.mark.parametrize("fields", [{"source": "ci"}, {"strategy": "a"}, {"slot": "other"}])
def test_the_guard_watches_only_its_strategy_outside_ci(fields):
    assert not applied_trial().run(300, {"b": 0.1}, experiment=None, **fields).decided("strategy_rolled_back")


def test_the_guard_is_not_misled_by_a_better_past():
    trial = Trial(tasks=300).run(12_000, {"a": 0.97}, experiment=None).send(started()).run(500, {"a": 0.5, "b": 0.75})
    trial.send(verdict("approved")).run(3000, {"b": 0.75}, experiment=None)
    assert trial.serves()["strategy"] == "b"


def test_the_guard_watches_late_scores_when_the_experiment_judged_by_them():
    trial = Trial(AUTO_APPLY, started(outcome="score"))
    trial.run(400, CLEAR_WIN, success=True, score=lambda run: 0.9 if run["strategy"] == "b" else 0.5)
    for run in trial.make(200, {"b": 0.9}, experiment=None, success=True):
        trial.send(run, {"type": "run_scored", "run_id": run["run_id"], "score": 0.3})
    assert "its score over the last" in trial.decided("strategy_rolled_back")[0].summary


def test_the_guard_stands_down_after_its_runs():
    trial = applied_trial({"type": "policy_set", "guard_runs": 500}).run(500, {"b": 0.93}, experiment=None)
    assert trial.run(200, {"b": 0.1}, experiment=None).kinds()[-1] == "strategy_confirmed"


def adopted(recorded, refolded):
    """`refolded` plays the part of the same history under other rules."""
    agent, learners = refolded.fleet["a"], (Experiments,)
    for kind in 2 * learners:
        agent.learner(kind).adopt(recorded.decisions)
    assert [agent.learner(it).standing() for it in learners] == [
        recorded.fleet["a"].learner(it).standing() for it in learners
    ]
    refolded.decisions = list(recorded.decisions)
    agent.seq = len(recorded.decisions)
    return refolded.restart().send()


def test_new_rules_keep_a_recorded_application_that_they_would_not_have_made():
    recorded = applied_trial().send(started("b", "c", experiment="f"))
    trial = adopted(recorded, Trial(AUTO_APPLY, started(configs=CONFIGS)).run(50, CLEAR_WIN))
    assert (trial.row()["result"], trial.row("f")["status"]) == ("applied", "running")
    trial.send(rollback(decision_id=recorded.decided("strategy_applied")[0].decision_id))
    assert trial.serves()["config"] == CONFIGS["a"]


def test_new_rules_do_not_keep_an_application_that_was_never_recorded_nor_repeat_a_win():
    recorded = Trial(started(configs=CONFIGS)).run(400, CLEAR_WIN)
    trial = adopted(recorded, applied_trial())
    assert [row["status"] for row in trial.reports("proposal").values()] == ["open"]
    assert trial.run(100, CLEAR_WIN).kinds()[1:4] == ["experiment_won", "strategy_proposed", "strategy_applied"]


def test_what_stands_is_adopted_from_the_decisions_alone():
    recorded = Loop(AUTO_APPLY, started(where={"tier": "pro"}), started(experiment="r", slot="tone", ramp=[0.1, 0.5]))
    recorded.follow(400, CLEAR_WIN, context=lambda: {"tier": "pro"})
    recorded.follow(60, {"a": 0.6, "b": 0.05}, context=lambda: {"tier": "pro"})
    trial = adopted(recorded, Trial(TICK))
    assert trial.row()["arms"] == recorded.row()["arms"]
    assert (trial.row("e-retrial-1")["blockers"], trial.row("r")["stage"]) == (
        recorded.row("e-retrial-1")["blockers"],
        1,
    )
