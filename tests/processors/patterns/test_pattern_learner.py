import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strop_processors.patterns.learner import Patterns
from strop_processors.state import encode_state
from tests.support.folding import Folding, assert_pure_fold

PASS = {"success": True}


def fail(error="Timed out after 30s", **fields):
    return {"success": False, "error": error, **fields}


def mark(run_id, verdict):
    return {"type": "run_marked", "run_id": str(run_id), "mark": verdict}


def policy(**settings):
    return {"type": "policy_set", **settings}


def news(folding):
    return [decision.kind for decision in folding.decisions if decision.kind.startswith("pattern_")]


def only_row(folding):
    (row,) = folding.reports("pattern").values()
    return row


def test_a_pattern_is_reported_once_at_five_with_its_evidence():
    runs = [fail(f"Timed out after {n}s", task="t", timestamp=f"2026-01-{9 - n:02}T00:00:00Z") for n in range(8)]
    folding = Folding(runs)
    (decision,) = folding.decided("pattern_detected")
    assert (decision.run_id, decision.subject) == ("5", folding.outcomes[0].pattern_id)
    assert decision.confidence == pytest.approx(5 / 6)
    expected = {"template": "Timed out after <*>", "category": "timeout", "cause": "timeout", "tasks": {"t": 5}}
    assert expected.items() <= decision.evidence.items()
    assert decision.evidence["mitigation"]
    row = only_row(folding)
    assert (row["count"], row["first_seen"][:10], row["last_seen"][:10]) == (8, "2026-01-02", "2026-01-09")
    assert row["examples"] == [run["error"] for run in runs[:3]]


@pytest.mark.parametrize(("settings", "run"), [({"pattern_count": 7}, 7), ({"pattern_confidence": 0.95}, 19)])
def test_both_thresholds_are_policy(settings, run):
    (decision,) = Folding([policy(**settings), *[fail()] * 30]).decided("pattern_detected")
    assert decision.evidence["count"] == run


def test_a_lower_threshold_reports_what_already_meets_it():
    assert news(Folding([*[fail()] * 3, policy(pattern_count=3)])) == ["pattern_detected"]


@pytest.mark.parametrize(
    ("error", "category", "cause"),
    [
        ("httpx.ReadTimeout", "timeout", "timeout"),
        ("java.lang.OutOfMemoryError: Java heap space", "memory", "environment"),
        ("1 validation error for Order", "validation", "model"),
        ("Error: connect ECONNREFUSED 127.0.0.1:5432", "network", "environment"),
        ("JSONDecodeError: Expecting value: line 1 column 1", "parsing", "model"),
        ("PermissionError: [Errno 13] Permission denied: '/etc/x'", "permission", "configuration"),
        ("Request failed with status code 429", "rate_limit", "environment"),
        ("Error code: 400 - {'error': {'code': 'context_length_exceeded'}}", "context_length", "model"),
        ("Tool 'serch' not found", "tool_misuse", "model"),
        ("I'm sorry, but I can't help with that.", "refusal", "model"),
        ("ModuleNotFoundError: No module named 'yaml'", "setup", "configuration"),
        ("fixture 'db' not found", "test_code", "test_bug"),
        ("AssertionError: assert 1 == 2", "assertion", "product_bug"),
        ("KeyError: 'timeout'", "crash", "product_bug"),
        ("No room in the runtime output", "other", "unknown"),
    ],
)
def test_a_failure_gets_a_category_and_a_cause(error, category, cause):
    folding = Folding([fail(error)])
    assert (only_row(folding)["category"], folding.outcomes[0].cause) == (category, cause)


def test_in_ci_a_parsing_error_is_the_products():
    assert Folding([fail("Cannot parse it", source="ci")]).outcomes[0].cause == "product_bug"


def test_a_failure_without_text_has_a_cause_but_no_pattern():
    silent, passed = Folding([{"success": False}, PASS | {"error": "retried"}]).outcomes
    assert (silent.pattern_id, silent.cause, passed.pattern_id, passed.cause) == (None, "unknown", None, None)


def test_a_users_category_outranks_a_built_in_one_and_reaches_back():
    billing = {"name": "billing", "phrases": ["(A+)+ LEDGER"], "cause": "environment", "mitigation": "Page billing."}
    folding = Folding([*[fail("The (a+)+ ledger timed out")] * 5, policy(pattern_categories=[billing])])
    assert news(folding) == ["pattern_detected", "pattern_reclassified"]
    assert [only_row(folding)[name] for name in ("category", "cause", "mitigation")] == [
        "billing",
        "environment",
        "Page billing.",
    ]


def test_a_users_phrase_must_hold_for_the_whole_pattern():
    own = policy(
        pattern_categories=[{"name": "billing", "phrases": ["billing"]}, {"name": "timeout", "cause": "model"}]
    )
    folding = Folding([own, fail("Tool 'billing' timed out"), fail("Tool 'search' timed out")])
    assert (only_row(folding)["category"], only_row(folding)["cause"]) == ("timeout", "model")


def test_a_spike_and_a_return_are_decisions():
    steady = [*[PASS] * 19, fail()] * 30
    folding = Folding([*steady, *[fail()] * 20, *steady, *[PASS] * 1000, fail()])
    assert news(folding) == ["pattern_detected", "pattern_spiked", "pattern_returned"]
    assert folding.decided("pattern_spiked")[0].evidence["usual_rate"] == pytest.approx(0.05)
    assert folding.decided("pattern_returned")[0].evidence["quiet_runs"] == 1001


def test_a_merge_leaves_one_row_and_points_the_other_id_to_it():
    folding = Folding([fail(f"Unknown user {name} here") for name in ["ann", *["bob"] * 5, "eve"]])
    older, newer = (outcome.pattern_id for outcome in folding.outcomes[:2])
    assert folding.reports("pattern_merge") == {newer: {"into": older}}
    assert (only_row(folding)["pattern_id"], only_row(folding)["count"]) == (older, 7)
    assert news(folding) == ["pattern_detected", "pattern_merged", "pattern_detected"]


def test_a_false_fail_leaves_the_pattern_once_and_can_be_taken_back():
    folding = Folding([*[fail()] * 5, mark(1, "false-fail"), mark(1, "false-fail")])
    assert (only_row(folding)["count"], only_row(folding)["reported"]) == (4, False)
    folding.feed([mark(1, "false-pass")])
    assert only_row(folding)["count"] == 5
    assert news(folding) == ["pattern_detected", "pattern_withdrawn", "pattern_detected"]


def test_a_false_pass_with_error_text_joins_its_pattern():
    assert only_row(Folding([fail(), fail() | PASS, mark(2, "false-pass"), mark(2, "false-pass")]))["count"] == 2


@pytest.mark.parametrize(
    ("marks", "cause"),
    [(["confirmed-bug"], "product_bug"), (["false-fail"], "timeout"), (["false-fail"] * 3, "test_bug")],
)
def test_marks_set_the_cause_of_later_failures(marks, cause):
    folding = Folding([*[fail()] * 10, *(mark(n, verdict) for n, verdict in enumerate(marks, 1)), fail()])
    assert folding.outcomes[-1].cause == only_row(folding)["cause"] == cause


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.lists(st.integers(0, 200), max_size=4))
def test_it_is_a_pure_fold_whose_ids_all_lead_to_a_row(seed, cuts):
    rng, words = random.Random(seed), ["ann", "bob", "eve", "7", "joe kim"]
    events = [
        mark(rng.randrange(n + 1), rng.choice(["false-fail", "false-pass", "confirmed-bug"]))
        if rng.random() < 0.1
        else fail(f"No user {rng.choice(words)} in team {rng.choice(words)} here") | {"success": rng.random() < 0.3}
        for n in range(200)
    ]
    folding = assert_pure_fold(events, cuts)
    merges = folding.reports("pattern_merge")
    ids = {outcome.pattern_id for outcome in folding.outcomes} - {None}
    assert {merges[it]["into"] if it in merges else it for it in ids} <= set(folding.reports("pattern"))


def test_rows_stay_bounded_and_batches_do_not_matter_when_patterns_are_forgotten():
    rng = random.Random(1)
    distinct = [fail(" ".join("".join(rng.choices("ghijklmnop", k=9)) for _ in "ab")) for _ in range(1600)]
    rows = assert_pure_fold([*[fail()] * 5, *distinct], [900, 1300]).reports("pattern")
    assert len(rows) <= 1000
    assert [row["count"] for row in rows.values() if row["reported"]] == [5]


def test_erased_text_leaves_the_state_and_the_pattern_goes_on():
    folding = Folding([fail(f"Ann Quokka has no contract {n} on file") for n in range(6)])
    agent = folding.fleet["a"]
    agent.rewrite_text(lambda text: text.replace("Ann Quokka", "erased-1"))
    assert b"Quokka" not in encode_state(agent.learner(Patterns).state)
    folding.feed([fail("Ann Quokka has no contract 9 on file")])
    assert (only_row(folding)["template"], only_row(folding)["count"]) == ("<*> has no contract <*> on file", 7)


def test_scores_between_runs_do_not_dilute_a_patterns_share():
    scored = [
        it for n in range(20) for it in (fail(run_id=str(n)), {"type": "run_scored", "run_id": str(n), "score": 0})
    ]
    assert only_row(Folding(scored))["rate"] == 1


@given(st.integers(0, 10**6), st.lists(st.integers(0, 100), max_size=3))
@settings(max_examples=15)
def test_failed_steps_and_costs_do_not_depend_on_batches(seed, cuts):
    rng, runs = random.Random(seed), []
    for _ in range(100):
        steps = [{"tool": rng.choice("ab"), "error": f"No user {rng.choice('xyz')} here"} for _ in range(3)]
        outcome = rng.choice([PASS, fail(), fail(None)])
        runs.append(outcome | {"cost_usd": rng.random(), "failed_steps": steps if rng.random() < 0.2 else None})
    assert assert_pure_fold(runs, cuts).reports("pattern_totals")[""]["watched"]["runs"] == 100
