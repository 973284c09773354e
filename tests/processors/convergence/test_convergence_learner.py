import random

from strop_processors.convergence import learner
from strop_processors.convergence.learner import OPEN_REVISIONS, Convergence
from tests.support.folding import Folding, assert_pure_fold
from tests.support.histories import loop_runs

PUBLISHED = [(9, 0), (7, 6), (10, 9)]


def steps(folding):
    rows = sorted(folding.reports("convergence").values(), key=lambda row: row["number"])
    return [(row["fixes"], row["regressions"], row["reading"]) for row in rows]


def readings(folding):
    return [decision.evidence["reading"] for decision in folding.decided("convergence_changed")]


def test_the_published_loop_improves_stalls_and_converges():
    folding = assert_pure_fold(loop_runs(PUBLISHED), [50, 130, 260, 399])
    assert steps(folding) == [(9, 0, "improving"), (7, 6, "stalling"), (10, 9, "converged")]
    assert readings(folding) == ["improving", "stalling", "converged"]
    assert "Stop iterating" in folding.decided("convergence_changed")[-1].summary


def test_it_reads_the_same_among_noisy_tasks_that_are_rerun():
    rng = random.Random(1)
    noisy = [{"task": f"noisy-{n}", "revision": f"v{v}"} for v in range(4) for n in range(10)]
    runs = [run for run in sorted(loop_runs(PUBLISHED) + noisy, key=lambda run: run["revision"]) for _ in range(3)]
    folding = Folding({"success": rng.random() < 0.7} | run for run in runs)
    assert [reading for _, _, reading in steps(folding)] == ["improving", "stalling", "converged"]


def test_a_gain_after_a_stall_starts_the_count_again_and_a_loss_is_named():
    folding = Folding(loop_runs([(3, 3), (8, 1), (2, 2), (1, 9), (0, 6)]))
    assert readings(folding) == ["stalling", "improving", "stalling", "regressing"]


def test_a_revision_that_has_hardly_run_is_not_judged():
    folding = Folding([*loop_runs([(9, 0)])[:110], {"type": "tick", "timestamp": "2026-01-01T00:00:00Z"}])
    assert (steps(folding), readings(folding)) == ([(9, 0, "unknown")], [])


def test_a_few_changes_are_not_known_yet_and_name_what_to_rerun():
    (row,) = Folding(loop_runs([(0, 3)])).reports("convergence").values()
    assert (row["reading"], row["rerun"]) == ("unknown", ["task-97", "task-98", "task-99"])
    assert "Not known yet" in row["advice"] and "again on v0, then on v1" in row["advice"]


def test_a_revision_that_fails_all_that_it_has_run_is_regressing():
    failures = [{"task": f"task-{n}", "revision": "v2", "success": False} for n in range(50, 58)]
    assert steps(Folding(loop_runs([(9, 0)]) + failures))[-1] == (0, 8, "regressing")


def test_after_a_revert_the_next_revision_is_compared_with_the_one_returned_to():
    runs = loop_runs([(0, 20)])
    first, next_try = runs[:100], [run | {"revision": "v2"} for run in runs[:100]]
    folding = assert_pure_fold(runs + first, [210, 220])
    assert folding.reports("convergence")["2"]["returned_to"] == "v0"
    rows = folding.feed(next_try).reports("convergence")
    assert (rows["2"]["returned_to"], rows["3"]["previous"], rows["3"]["reading"]) == (None, "v0", "stalling")
    assert Folding(runs + first[:2] + next_try).reports("convergence")["3"]["previous"] == "v1"


def test_a_tick_judges_a_revision_that_dropped_some_tasks():
    folding = Folding(loop_runs([(9, 0)])[:-10])
    assert (steps(folding), readings(folding)) == ([(9, 0, "improving")], [])
    assert readings(folding.feed([{"type": "tick", "timestamp": "2026-01-01T00:00:00Z"}])) == ["improving"]


def test_a_mark_corrects_the_comparisons_on_both_sides():
    folding = Folding([*loop_runs([(1, 0), (0, 0)]), {"type": "run_marked", "run_id": "101", "mark": "false-pass"}])
    assert steps(folding) == [(0, 0, "stalling"), (1, 0, "unknown")]


def test_policy_changes_the_reading():
    folding = Folding([*loop_runs(PUBLISHED), {"type": "policy_set", "convergence_stalls": 3}])
    assert steps(folding)[-1][2] == readings(folding)[-1] == "stalling"


def test_old_revisions_are_forgotten_but_keep_their_rows(monkeypatch):
    monkeypatch.setattr(learner, "MOST_TASKS", 60)
    folding = assert_pure_fold(loop_runs([(0, 0)] * 20), range(70, 2100, 170))
    open_revisions = folding.fleet["a"].learner(Convergence).state.revisions.values()
    assert [len(it.runs) for it in open_revisions] == [60] * OPEN_REVISIONS
    assert [reading for _, _, reading in steps(folding)] == ["stalling"] + ["converged"] * 19


def test_adopting_prevents_a_repeated_reading():
    runs = loop_runs([(9, 0)])
    folding = Folding(runs[:100])
    folding.fleet["a"].learner(Convergence).adopt(Folding(runs).decisions)
    assert readings(folding.feed(runs[100:])) == []
