import pytest

from tests.support.folding import assert_pure_fold
from tests.support.trials import AUTO_APPLY, Trial, started, verdict

CLEAR_WIN = {"a": 0.6, "b": 0.92}


def marks(runs, mark):
    return [{"type": "run_marked", "run_id": run["run_id"], "mark": mark} for run in runs]


def passes_of(trial, strategy):
    return [event for event in trial.events if event.get("strategy") == strategy and event.get("success")]


def score_of(run, score):
    return {"type": "run_scored", "run_id": run["run_id"], "score": score}


def test_a_mark_swaps_a_runs_terms_and_the_opposite_mark_swaps_them_back():
    trial = Trial(started()).run(90, {"a": 0.7, "b": 0.8}, duration_ms=lambda run: len(run["task"]) ** 5)
    before, runs = trial.arm("b"), passes_of(trial, "b")[:10]
    marked = trial.feed(marks(runs, "false-pass")).arm("b")
    assert marked["success_rate"] == pytest.approx(before["success_rate"] - 10 / before["runs"])
    assert marked["gain"] < before["gain"] - 0.15
    restored = trial.feed(marks(runs, "false-fail")).arm("b")
    assert all(restored[name] == pytest.approx(before[name]) for name in ("gain", "gain_low", "confidence", "sample"))


def test_marks_withdraw_a_win_and_its_proposal_and_can_restore_it():
    trial = Trial(started()).run(200, CLEAR_WIN)
    runs = passes_of(trial, "b")[:30]
    trial.feed(marks(runs[:1], "false-pass"))
    assert trial.kinds()[1:] == ["experiment_won", "strategy_proposed"]
    trial.feed(marks(runs, "false-pass")).send(verdict("approved"))
    assert trial.kinds()[3:] == ["win_withdrawn"] and "it was withdrawn" in trial.rejected[0]
    trial.feed(marks(runs, "false-fail"))
    assert [row["status"] for row in trial.reports("proposal").values()] == ["withdrawn", "open"]


def test_marks_after_the_end_undo_an_automatic_application_but_not_an_approved_one():
    automatic = Trial(AUTO_APPLY, started()).run(400, CLEAR_WIN)
    automatic.feed(marks(passes_of(automatic, "b")[:50], "false-pass"))
    assert automatic.kinds()[-2:] == ["win_withdrawn", "strategy_rolled_back"] and automatic.serves()["strategy"] == "a"
    approved = Trial(started()).run(200, CLEAR_WIN).send(verdict("approved"))
    approved.feed(marks(passes_of(approved, "b")[:50], "false-pass"))
    assert approved.kinds()[-1] == "win_withdrawn" and approved.serves()["strategy"] == "b"


def test_marks_on_runs_that_came_after_the_end_touch_no_win():
    trial = Trial(AUTO_APPLY, started()).run(1000, CLEAR_WIN)
    assert trial.row()["runs"] < 500
    assert not trial.feed(marks(passes_of(trial, "b")[-100:], "false-pass")).decided("win_withdrawn")


def test_a_mark_counts_even_when_its_run_is_long_forgotten():
    trial = Trial({"type": "policy_set", "tie_margin": 0}, started()).run(8_000, {"a": 0.6, "b": 0.65})
    assert trial.row()["status"] == "won"
    assert trial.feed(marks(passes_of(trial, "b")[:200], "false-pass")).decided("win_withdrawn")


@pytest.mark.parametrize(("settle_runs", "wins"), [(0, True), (150, False)])
def test_a_settling_window_waits_for_failures_that_were_first_reported_as_successes(settle_runs, wins):
    trial, events = Trial(started(settle_runs=settle_runs)), []
    runs = trial.make(700, {"a": 0.55, "b": 0.55})
    for number, run in enumerate(runs):
        events.append(run | {"success": run["success"] or run["strategy"] == "b"})
        if number >= 140 and (earlier := runs[number - 140])["strategy"] == "b" and not earlier["success"]:
            events += marks([earlier], "false-pass")
    assert bool(trial.feed(events).decided("experiment_won")) == wins
    assert trial.row()["settling"] == settle_runs


@pytest.mark.parametrize("delay", ["before", "with", "after", "much later"])
def test_scores_decide_whenever_they_arrive(delay):
    trial, events, waiting = Trial(started(outcome="score", settle_runs=50)), [], []
    for run in trial.make(500, {"a": 0.9, "b": 0.9}, success=True):
        score = score_of(run, trial.rng.random() / 2 + 0.25 * (run["strategy"] == "b"))
        events += {
            "before": [score, run],
            "with": [run | {"score": score["score"]}],
            "after": [run, score],
            "much later": [run],
        }[delay]
        waiting.append(score)
    trial.feed(events)
    if delay == "much later":
        assert (trial.row()["hold"], trial.row()["blockers"][-1]) == (None, "450 runs wait for a score")
        trial.feed(waiting)
    assert trial.decided("experiment_won") and trial.arm("b")["gain"] == pytest.approx(0.25, abs=0.05)


def test_a_crash_without_a_score_counts_as_zero():
    trial = Trial(started(outcome="score"))
    trial.run(
        600, {"a": 0.99, "b": 0.5}, score=lambda run: (0.7 + 0.1 * (run["strategy"] == "b")) * run["success"] or None
    )
    assert trial.row()["result"] == "baseline_kept"


def test_scores_do_not_move_an_experiment_that_judges_by_success():
    trial = Trial(started()).run(90, CLEAR_WIN)
    before = trial.row()
    assert trial.feed([score_of(run, 0) for run in passes_of(trial, "b")]).row() == before


def test_a_sample_of_late_scores_finds_the_gain_although_the_better_strategy_crashes_more():
    trial = Trial(started(outcome="score"))
    runs = trial.make(6000, {"a": 0.99, "b": 0.8})
    sample = [run for run in runs if run["success"] and trial.rng.random() < 0.2]
    trial.feed(runs).feed([score_of(run, 0.5 if run["strategy"] == "a" else 0.8) for run in sample])
    assert trial.decided("experiment_won") and trial.arm("b")["gain"] == pytest.approx(0.8 * 0.8 - 0.99 * 0.5, abs=0.04)
    assert_pure_fold(trial.events, range(5000, len(trial.events), 401))


def test_a_judge_that_favours_one_strategy_holds_the_experiment():
    trial = Trial(started(outcome="score"))
    runs = trial.make(1500, {"a": 0.9, "b": 0.9})
    sample = [run for run in runs if trial.rng.random() < (0.2 if run["strategy"] == "a" else 0.6)]
    assert trial.feed(runs).feed([score_of(run, 0.5) for run in sample]).row()["hold"] == "unscored"


def test_only_the_named_score_counts():
    def scores(run):
        return {"tone": 0.9 if run["strategy"] == "a" else 0.1, "truth": 0.4 if run["strategy"] == "a" else 0.8}

    trial = Trial(started(score_name="truth"))
    trial.run(60, CLEAR_WIN, success=True, scores=scores)
    for run in trial.make(60, CLEAR_WIN, success=True):
        trial.send(run, *(score_of(run, score) | {"name": name} for name, score in scores(run).items()))
    assert trial.decided("experiment_won") and trial.arm("b")["gain"] == pytest.approx(0.4, abs=0.05)


def test_a_late_regrade_undoes_an_automatic_application():
    trial = Trial(AUTO_APPLY, started(outcome="score"))
    trial.run(300, CLEAR_WIN, success=True, score=lambda run: 0.9 if run["strategy"] == "b" else 0.5)
    runs = passes_of(trial, "b")
    trial.run(9000, {"b": 0.9}, experiment=None, success=True).feed([score_of(run, 0.3) for run in runs])
    assert trial.kinds()[-2:] == ["win_withdrawn", "strategy_rolled_back"]
    assert_pure_fold(trial.events, range(9290, len(trial.events), 7))
