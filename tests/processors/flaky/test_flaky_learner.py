import random

import pytest

from strop_processors.flaky import tasks
from strop_processors.flaky.learner import Flaky
from tests.support.folding import Folding, assert_pure_fold
from tests.support.histories import runs_of


def rows(folding):
    return {(row["task"], row["strategy"]): row for row in folding.reports("flaky_task").values()}


def verdict(folding, strategy=None):
    return rows(folding).get(("t", strategy), {}).get("verdict")


def news(folding):
    return [decision.kind for decision in folding.decisions if decision.kind in ("flaky_detected", "flaky_cleared")]


def mark(run_id, mark):
    return {"type": "run_marked", "run_id": str(run_id), "mark": mark}


@pytest.mark.parametrize(
    ("strip", "expected"),
    [
        ("", None),
        ("P", None),
        ("F", "failing"),
        ("PPFF", "failing"),
        ("P" * 300, None),
        ("F" * 300, "broken"),
        ("PPPFFF", "broken"),
        ("PPFFFFFFPP", "stable"),
        ("PPFPP", "suspect"),
        ("PPFPPPFP", "flaky"),
        ("FFFPFFFFPF", "flaky"),
    ],
)
def test_verdicts_without_revisions(strip, expected):
    folding = Folding(runs_of(strip))
    assert verdict(folding) == expected
    assert news(folding) == ["flaky_detected"] * (expected == "flaky")


@pytest.mark.parametrize("strip", ["PF", "FP", "P" * 500 + "F", "F" * 500 + "P"])
def test_both_outcomes_on_one_revision_are_proof(strip):
    (decision,) = Folding(runs_of(strip, revision="r")).decided("flaky_detected")
    assert (decision.task, decision.run_id, decision.confidence) == ("t", str(len(strip)), 0.99)
    assert decision.evidence["contradictions"] == 1


def test_a_live_agent_gets_no_verdict_unless_its_policy_says_that_it_is_a_test_suite():
    runs = runs_of("PPFPPPFPPFPF", source=None, revision="r")
    folding = Folding(runs)
    assert (rows(folding), news(folding), "flake" in [it.cause for it in folding.outcomes]) == ({}, [], False)
    assert verdict(Folding([{"type": "policy_set", "test_suite": True}, *runs])) == "flaky"
    assert verdict(Folding(run | {"context": {"build": "1"}} for run in runs)) == "flaky"


@pytest.mark.parametrize("fields", [{"revision": "r"}, {"context": {"build": "7"}}])
def test_the_order_of_a_few_trials_of_the_same_code_does_not_matter(fields):
    assert {verdict(Folding(runs_of(strip, **fields))) for strip in ("PFFF", "FPFF", "FFPF", "FFFP")} == {"flaky"}
    assert verdict(Folding(runs_of("P" * 20 + "FFF", **fields))) == "broken"


@pytest.mark.parametrize("key", ["job", "os", "browser"])
def test_each_job_has_a_history(key):
    folding = Folding(runs_of("PF" * 5, revision="r", context=[{key: name} for name in "ab" * 5]))
    assert [(row["job"], row["verdict"]) for row in rows(folding).values()] == [("b", "broken")]


def test_reports_that_name_no_build_are_reruns_if_they_hold_the_same_tests():
    for suites, expected in ("aa", ["flaky_detected"]), ("ab", []):
        contexts = [{"build": "r", "report": f"{suite}/{n}"} for n, suite in enumerate(suites)]
        assert news(Folding(runs_of("PF", revision="r", context=contexts))) == expected


def test_a_new_error_of_a_flaky_test_is_no_flake():
    errors = ["Timeout after 3s"] * 4 + ["KeyError: 'price'"] * 2
    causes = [it.cause for it in Folding(runs_of("PFPFPF", revision="r", error=errors)).outcomes]
    assert causes[3] == "flake" != causes[5]


def test_how_often_a_verdict_is_wrong():
    rng, runs = random.Random(1), []
    for n in range(100):
        start, length = rng.randrange(5, 60), rng.randint(3, 30)
        runs += runs_of("".join("PF"[start <= at < start + length] for at in range(100)), f"broke-{n}")
        runs += runs_of("".join(rng.choices("PF", (9, 1), k=100)), f"flaky-{n}")
    folding = Folding(runs)
    called = [decision.subject[:5] for decision in folding.decided("flaky_detected")]
    verdicts = [row["verdict"] for (task, _), row in rows(folding).items() if task.startswith("flaky")]
    assert "broke" not in called and verdicts.count("flaky") >= 97


def test_a_contradiction_is_found_when_revisions_interleave():
    assert news(Folding(runs_of("FPP", revision=list("aba")))) == ["flaky_detected"]


def test_a_branch_that_always_fails_is_not_flakiness():
    assert news(Folding(runs_of("PF" * 20, revision=["main", "branch"] * 20))) == []


def test_a_failure_that_a_rerun_confirms_is_no_blip():
    assert news(Folding(runs_of("PFFP" * 10, revision=[f"{n // 4}{'abbc'[n % 4]}" for n in range(40)]))) == []


def test_blips_across_revisions_need_one_more():
    runs = runs_of("PPFPPFPPFP", revision=list("abcdefghij"))
    assert (verdict(Folding(runs[:7])), verdict(Folding(runs))) == ("suspect", "flaky")


def test_failing_under_one_strategy_and_passing_under_another_is_not_flaky():
    folding = Folding(runs_of("PF" * 20, strategy=["a", "b"] * 20, revision="r"))
    assert (news(folding), verdict(folding, "a"), verdict(folding, "b")) == ([], None, "broken")


def test_strategies_in_other_slots_count_too():
    slots = [[{"slot": "model", "strategy": name}] for name in "ab" * 10]
    assert news(Folding(runs_of("PF" * 10, strategy="s", other_slots=slots, revision="r"))) == []


def test_a_task_is_detected_once_however_many_strategies_show_it():
    folding = Folding(runs_of("PPFF", strategy=list("abab"), revision="r"))
    assert (news(folding), verdict(folding, "a"), verdict(folding, "b")) == (["flaky_detected"], "flaky", "flaky")


def test_failures_are_flakes_until_the_task_breaks():
    folding = Folding(runs_of("P" * 20 + "FPPPPF" + "P" * 20 + "FFFFF"))
    assert [findings.cause for findings in folding.outcomes[-5:]] == ["flake"] * 2 + ["product_bug"] * 3
    assert (verdict(folding), news(folding)) == ("broken", ["flaky_detected", "flaky_cleared"])


def test_a_mended_task_is_cleared_but_not_while_its_revision_stands():
    mended = Folding(runs_of("PFP", revision="old") + runs_of("P" * 300, revision="new"))
    assert (verdict(mended), news(mended)) == ("stable", ["flaky_detected", "flaky_cleared"])
    assert news(Folding(runs_of("PF" + "P" * 1000, revision="old"))) == ["flaky_detected"]


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({}, "random"),
        ({"error": "TimeoutError: no answer in 30s"}, "timing"),
        ({"duration_ms": [100, 900] * 3}, "timing"),
        ({"error": "ConnectionResetError: peer closed"}, "environment"),
    ],
)
def test_kind(fields, kind):
    assert rows(Folding(runs_of("PFPFPF", **fields)))["t", None]["failure_kind"] == kind


def test_the_kind_follows_a_settled_task():
    runs = runs_of("PF", revision="r") + runs_of("PPF" * 20, revision="r", error="Timeout after 3s")
    assert rows(Folding(runs))["t", None]["failure_kind"] == "timing"


@pytest.mark.parametrize("correction", ["false-fail", "confirmed-bug"])
def test_a_mark_takes_the_evidence_away(correction):
    folding = Folding([*runs_of("PFP", revision="r"), mark(2, correction)])
    assert (verdict(folding), news(folding)) == ("stable", ["flaky_detected", "flaky_cleared"])


def test_a_false_pass_can_show_that_a_task_was_broken_all_along():
    assert verdict(Folding([*runs_of("FPF", revision="r"), mark(2, "false-pass")])) == "broken"


def test_a_false_pass_reaches_a_task_that_ran_once():
    folding = Folding([*runs_of("P"), mark(1, "false-pass"), *runs_of("FF")])
    assert verdict(folding) == "broken"


def test_a_change_of_policy_applies_to_known_tasks():
    folding = Folding([*runs_of("PPFPPPFP"), {"type": "policy_set", "flaky_confidence": 0.95}])
    assert (verdict(folding), news(folding)) == ("suspect", ["flaky_detected", "flaky_cleared"])


def test_a_steadily_flaky_task_does_not_flap():
    rng = random.Random(1)
    strip = "".join(rng.choices("PF", (4, 1), k=1000))
    assert len(news(Folding(runs_of(strip, revision=[str(n // 5) for n in range(1000)])))) <= 3


def test_tasks_that_never_repeat_push_out_no_flaky_task(monkeypatch):
    monkeypatch.setattr(tasks, "MOST_HISTORIES", 100)
    once = [{"task": f"once-{n}", "success": n % 2 == 0, "source": "ci"} for n in range(2000)]
    folding = assert_pure_fold(runs_of("PF", revision="r") + once + runs_of("PF", revision="r"), [500, 1500])
    assert len(folding.fleet["a"].learner(Flaky).state.tasks) <= 100
    assert (verdict(folding), news(folding)) == ("flaky", ["flaky_detected"])


def test_evicted_tasks_lose_their_rows(monkeypatch):
    monkeypatch.setattr(tasks, "MOST_HISTORIES", 10)
    folding = assert_pure_fold([run for n in range(40) for run in runs_of("FFF", f"t{n}")], [20, 61])
    assert set(rows(folding)) == {(name, None) for name in folding.fleet["a"].learner(Flaky).state.tasks}


def test_a_task_keeps_a_bounded_number_of_strategies():
    folding = Folding(runs_of("F" * 200, strategy=[f"s{n}" for n in range(200)]))
    assert len(folding.fleet["a"].learner(Flaky).state.tasks["t"].histories) == 64


def test_adopting_recorded_decisions_prevents_a_second_detection():
    recorded = Folding(runs_of("PF", revision="r")).decisions
    folding = Folding(runs_of("PP"))
    folding.fleet["a"].learner(Flaky).adopt(recorded)
    assert news(folding.feed(runs_of("PF", revision="r"))) == []


@pytest.mark.parametrize("seed", range(3))
def test_the_fold_is_pure(seed):
    rng, events = random.Random(seed), []
    for n in range(1, 1500):
        task, roll = rng.randrange(12), rng.random()
        if roll < 0.02:
            events.append(mark(rng.randint(1, n), rng.choice(("false-fail", "false-pass", "confirmed-bug"))))
        elif roll < 0.03:
            events.append({"type": "tick", "timestamp": f"{2000 + n // 120}-{1 + n // 10 % 12:02}-01T00:00:00Z"})
        else:
            fields = {"strategy": rng.choice("ab"), "revision": f"r{(n + rng.randrange(9)) // 40}"}
            if task % 2:
                fields["context"] = {"build": n // 15, "report": f"s/{n // 5}", "branch": rng.choice("xy")}
            error = rng.choice(("Timeout", "Connection reset", "AssertionError"))
            events += runs_of("PF"[rng.random() < task / 20], f"t{task}", error=error, **fields)
    kinds = {decision.kind for decision in assert_pure_fold(events, rng.sample(range(1500), 25)).decisions}
    assert kinds >= {"flaky_detected", "task_quarantined", "task_released"}
