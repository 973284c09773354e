import random

import pytest

from strop_processors.flaky import tasks
from strop_processors.flaky.learner import Flaky
from strop_schemas.builds import signature_of
from tests.support.folding import Folding
from tests.support.histories import runs_of

TIMEOUT = "TimeoutError: no answer in 30s"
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
    assert folding.fleet["a"].learner(Flaky).standing() == {"quarantines": listed}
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
        ("FP F", False),
        ("FP F P", True),
        ("FP F F P", False),
        ("P F P F P F P", False),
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
    assert folding.fleet["a"].recent_run("4").success is False


def test_different_failures_do_not_add_up():
    assert not is_quarantined(Folding(builds("FP") + builds("FP", 1, error="KeyError: 'price'")))


def matrix(text, same_revision=False, **fields):
    """Builds are separated by spaces. Each letter is the report of one job, and the jobs have no names."""
    return [
        run
        for number, letters in enumerate(text.split())
        for job, letter in enumerate(letters)
        for context in [{"build": number, "report": f"suite/{number}-{job}"}]
        for run in runs_of(letter, revision="r" if same_revision else f"r{number}", context=context, **fields)
    ]


@pytest.mark.parametrize(("error", "cause"), [(NETWORK, "environment"), (TIMEOUT, "flake")])
def test_a_transient_failure_needs_only_to_have_gone_away_twice(error, cause):
    assert not is_quarantined(Folding(builds("F F F F", error=error)))
    assert not is_quarantined(Folding(builds("F P F", error=error)))
    (decision,) = Folding(builds("F P F P", error=error)).decided("task_quarantined")
    assert decision.evidence["cause"] == cause


def test_a_rebuild_that_passes_shows_a_flake():
    contexts = [{"build": number} for number in range(4)]
    assert is_quarantined(Folding(runs_of("FPFP", revision=list("aabb"), context=contexts)))


@pytest.mark.parametrize("error", [NETWORK, TIMEOUT, "KeyError: 'price'"])
def test_a_broken_change_never_excuses_itself_among_passing_builds(error):
    rebuilt = [f"main{n}" if n % 2 else "change" for n in range(12)]
    contexts = [{"build": n} for n in range(12)]
    amended = [{"build": n, "branch": "main" if n % 2 else "change"} for n in range(12)]
    for revisions, context in (rebuilt, contexts), (list("abcdefghijkl"), amended):
        folding = Folding(runs_of("FP" * 6, revision=revisions, context=context, error=error))
        assert folding.decided("flaky_detected") == folding.decided("task_quarantined") == []


@pytest.mark.parametrize("same_revision", [False, True])
@pytest.mark.parametrize("text", ["PF PF PF PF", "FP FP FP FP", "PP PF FP PF", "PPF F PPF FPP"])
def test_a_test_that_always_fails_in_one_job_is_neither_flaky_nor_excused(text, same_revision):
    folding = Folding(matrix(text, same_revision, error=TIMEOUT))
    assert not is_quarantined(folding)
    # Only a wholly passing build of the same code contradicts the failures.
    assert bool(folding.decided("flaky_detected")) == (same_revision and text.startswith("PP "))


def test_a_platform_whose_builds_pass_for_rebuilds_is_not_excused_for_long():
    contexts = [{"build": n} for n in range(40)]
    folding = Folding(runs_of("FP" * 20, revision=[f"r{n // 2}" for n in range(40)], context=contexts))
    assert (len(folding.decided("task_quarantined")), reasons(folding)) == (1, ["broken"])


def test_a_flake_in_one_job_of_a_matrix_is_found():
    assert is_quarantined(Folding(matrix("PF PP FP PP", error=TIMEOUT)))
    assert is_quarantined(Folding(matrix("PF P FP P PP", same_revision=True)))


def test_each_job_and_error_earns_its_own_excuse():
    def flakes(first, job, error):
        contexts = [{"build": first + n // 2, "job": job} for n in range(4)]
        return runs_of("FPFP", revision="r", context=contexts, error=error)

    folding = Folding(flakes(0, "linux", TIMEOUT) + flakes(2, "windows", NETWORK))
    excuses = [(it["job"], it["signature"]) for it in folding.reports("quarantine")["t"]["excuses"]]
    assert excuses == [("linux", signature_of(TIMEOUT)), ("windows", signature_of(NETWORK))]


def test_a_quarantined_test_that_keeps_failing_is_released():
    assert is_quarantined(Folding(builds(QUARANTINING + " F F")))
    assert reasons(Folding(builds(QUARANTINING + " F F F"))) == ["broken"]
    contexts = [{"build": 10 + n} for n in range(5)]
    rebuilt = runs_of("FPFPF", revision=list("xaxbx"), context=contexts)
    assert reasons(Folding(builds(QUARANTINING) + rebuilt)) == ["broken"]


def simulated_builds(rng, rate, count):
    """A flake strikes at this rate, and whoever it blocks builds again."""
    runs = []
    for commit in range(count):
        letters = "P"
        while rng.random() < rate:
            letters = "F" + letters
        contexts = [{"build": f"{commit}/{n}", "branch": "main"} for n in range(len(letters))]
        runs += runs_of(letters, revision=f"r{commit}", context=contexts, error=TIMEOUT)
    return runs


def test_how_often_quarantine_is_wrong():
    """Changes break a sound test, each in one of three ways, and are rebuilt, amended and mended among other builds."""
    rng, wrongly, found = random.Random(1), 0, 0
    for _ in range(100):
        runs = []
        for change in range(5):
            error, commit = rng.choice((TIMEOUT, NETWORK, "KeyError: 'price'")), 0
            for turn in range(last := rng.randint(2, 6)):
                commit += rng.random() < 0.5 or turn == last - 1
                context = {"build": len(runs), "branch": f"change-{change}"}
                runs += runs_of("FP"[turn == last - 1], revision=f"{change}.{commit}", context=context, error=error)
                for _ in range(rng.randrange(3)):
                    runs += runs_of("P", revision=f"m{len(runs)}", context={"build": len(runs), "branch": "main"})
        wrongly += bool(Folding(runs).decided("task_quarantined"))
        found += bool(Folding(simulated_builds(rng, 0.2, 40)).decided("task_quarantined"))
    print(wrongly, found)
    assert wrongly == 0 and found >= 90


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


def test_endless_retries_are_bounded_and_are_one_build():
    folding = Folding(builds("FP", error="KeyError: 'price'") + builds("FP" * 300, 1))
    assert len(folding.fleet["a"].learner(Flaky).state.tasks["t"].histories[0].failures) < 20
    assert not is_quarantined(folding)


def test_eviction_spares_a_quarantined_task(monkeypatch):
    monkeypatch.setattr(tasks, "MOST_HISTORIES", 4)
    others = [run for n in range(50) for run in runs_of("PF", f"u{n}", revision="r")]
    assert reasons(Folding(builds(QUARANTINING) + others + builds("P P P P P", 10))) == ["builds"]


def adopted(runs, recorded):
    folding = Folding(runs)
    agent = folding.fleet["a"]
    agent.learner(Flaky).adopt(recorded)
    agent.decide("rules_changed", "2", "The rules changed", {})
    agent.announce()
    return folding.feed([])


def test_a_recorded_quarantine_stands_if_these_rules_agree():
    folding = adopted(builds(QUARANTINING), Folding([tick(1), *builds(QUARANTINING)]).decisions)
    assert is_quarantined(folding)
    assert reasons(folding.feed([tick(31)])) == ["days"]
    assert not is_quarantined(adopted(builds(QUARANTINING), []))
    from_decisions_alone = adopted([tick(1)], Folding(builds(QUARANTINING)).decisions)
    assert is_quarantined(from_decisions_alone)
    assert reasons(from_decisions_alone.feed(builds("P P P P P", 10))) == ["builds"]


@pytest.mark.parametrize(
    ("runs", "why"),
    [(runs_of("FPFP", source=None), "its runs are not tests"), (builds("F F", error=NETWORK), "have not shown")],
)
def test_what_only_older_rules_held_is_taken_back_by_a_decision(runs, why):
    recorded = Folding(builds(QUARANTINING)).decisions
    for decision in recorded:
        decision.evidence.pop("excuses", None)
    folding = adopted(runs, recorded)
    released, cleared = folding.decisions[-2:]
    assert (released.kind, released.evidence["reason"], why in released.summary) == ("task_released", "rules", True)
    assert cleared.kind == "flaky_cleared"
    assert not is_quarantined(folding)
