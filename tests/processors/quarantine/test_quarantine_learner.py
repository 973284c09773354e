import pytest

from strop_processors.flaky import tasks
from strop_processors.flaky.learner import Flaky
from strop_processors.quarantine.learner import Quarantine
from tests.support.folding import Folding
from tests.support.histories import runs_of

NETWORK = "ConnectionResetError: peer closed the connection"
QUARANTINING = "FP P FP"


def builds(text, first=0, **fields):
    """Builds are separated by spaces, and each has its own commit."""
    return [
        run
        for number, strip in enumerate(text.split(), first)
        for run in runs_of(strip, revision=f"r{number}", context={"build": number}, **fields)
    ]


def tick(day):
    return {"type": "tick", "timestamp": f"2026-03-{day:02}T00:00:00Z"}


def is_quarantined(folding):
    listed = list(folding.reports("quarantine"))
    assert folding.fleet["a"].learner(Quarantine).standing() == {"quarantines": listed}
    return listed == ["t"]


def reasons(folding):
    return [decision.evidence["reason"] for decision in folding.decided("task_released")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FP P FP", True),
        ("FP P P P FP", True),
        ("FP P P P P FP", False),
        ("FFFP P P", False),
        ("P F F F F F", False),
        ("FP P P P P P F F", False),
        ("FP P P P P P F F P", True),
    ],
)
def test_the_same_flake_in_two_of_five_builds(text, expected):
    assert is_quarantined(Folding(builds(text))) == expected


def test_the_decision_names_the_runs_and_no_run_changes():
    folding = Folding(builds(QUARANTINING))
    (decision,) = folding.decided("task_quarantined")
    assert (decision.task, decision.evidence["cause"], decision.evidence["runs"]) == (
        "t",
        "flake",
        {"1": "0", "4": "2"},
    )
    assert folding.fleet["a"].recent_runs.get("4").success is False


def test_different_failures_do_not_add_up():
    assert not is_quarantined(Folding(builds("FP") + builds("FP", 1, error="KeyError: 'price'")))


def test_an_environmental_failure_needs_no_pass():
    (decision,) = Folding(builds("F F", error=NETWORK)).decided("task_quarantined")
    assert decision.evidence["cause"] == "environment"


def test_without_a_build_the_revision_is_one_and_without_that_each_run():
    assert not is_quarantined(Folding(runs_of("FPFPFP", revision="r")))
    assert is_quarantined(Folding(runs_of("FPFP", revision=list("aabb"))))
    assert is_quarantined(Folding(runs_of("PFPFP")))


def test_builds_that_interleave_are_counted_once():
    folding = Folding(builds(QUARANTINING) + runs_of("P" * 12, revision=["x", "y"] * 6))
    assert is_quarantined(folding)


def test_five_passing_builds_free_it_and_a_retry_starts_the_count_again():
    folding = Folding(builds(QUARANTINING + " P P P FP PP P P P"))
    assert is_quarantined(folding)
    assert reasons(folding.feed(builds("P", 99))) == ["builds"]
    assert not is_quarantined(folding)


@pytest.mark.parametrize("tick_comes_first", [True, False])
def test_thirty_days_of_ticks_free_it(tick_comes_first):
    start = [tick(1), *builds(QUARANTINING)] if tick_comes_first else [*builds(QUARANTINING), tick(1)]
    folding = Folding([*start, {"task": "u", "success": True, "timestamp": "2030-01-01T00:00:00Z"}, tick(30)])
    assert is_quarantined(folding)
    assert reasons(folding.feed([tick(31)])) == ["days"]


def test_after_an_operators_release_it_takes_two_new_failures():
    release = {"type": "quarantine_released", "task": "t", "by": "kim"}
    folding = Folding([*builds(QUARANTINING), release, release, *builds("FP", 10)])
    assert (reasons(folding), is_quarantined(folding), folding.rejected) == (["operator"], False, [])
    assert is_quarantined(folding.feed(builds("FP", 11)))


@pytest.mark.parametrize(("mark", "reason"), [("false-fail", "mark"), ("confirmed-bug", "bug")])
def test_a_mark_on_its_evidence_frees_it(mark, reason):
    assert reasons(Folding([*builds(QUARANTINING), {"type": "run_marked", "run_id": "4", "mark": mark}])) == [reason]


def test_a_false_pass_spoils_a_passing_build():
    mark = {"type": "run_marked", "run_id": "7", "mark": "false-pass"}
    assert is_quarantined(Folding([*builds(QUARANTINING + " P P P P"), mark, *builds("P", 99)]))


def test_policy_sets_the_counts_and_switches_it_off():
    assert not is_quarantined(Folding([{"type": "policy_set", "quarantine_failures": 3}, *builds(QUARANTINING)]))
    folding = Folding([*builds(QUARANTINING), {"type": "policy_set", "quarantine": False}, *builds(QUARANTINING, 10)])
    assert (reasons(folding), is_quarantined(folding)) == (["policy"], False)


def test_endless_retries_are_bounded_and_hide_no_earlier_build():
    folding = Folding(builds("FP", error="KeyError: 'price'") + builds("FP" * 300, 1))
    assert len(folding.fleet["a"].learner(Flaky).latest.builds.failures) < 40
    assert is_quarantined(folding.feed(builds("FP", 2, error="KeyError: 'price'")))


def test_eviction_spares_a_quarantined_task(monkeypatch):
    monkeypatch.setattr(tasks, "MOST_HISTORIES", 4)
    others = [run for n in range(50) for run in runs_of("PF", f"u{n}", revision="r")]
    assert reasons(Folding(builds(QUARANTINING) + others + builds("P P P P P", 10))) == ["builds"]


def test_adopting_makes_the_recorded_quarantines_stand():
    folding = Folding(builds(QUARANTINING, task="other"))
    folding.fleet["a"].learner(Quarantine).adopt(Folding([tick(1), *builds(QUARANTINING)]).decisions)
    assert is_quarantined(folding.feed([]))
    assert reasons(folding.feed(builds("P P P P P", 10))) == ["builds"]
