from pathlib import Path

import pytest

from strop.app.core import Caller, Session
from strop.app.explain import ExplainDecision, explain_decision
from strop.cli.output.explanation import print_explanation
from strop_streams.store import open_store
from tests.fixtures.make_store import first_events
from tests.fixtures.test_upgrades import unpack
from tests.support.ordinary import steady
from tests.support.traffic import runs, steering


def first_id(strop, kind):
    return strop.sql(f"SELECT decision_id FROM decisions WHERE kind = '{kind}' ORDER BY agent, seq")[0]["decision_id"]


def test_an_application_is_explained_by_its_checks_policy_runs_and_sequel(learned):
    applied = first_id(learned, "strategy_applied")
    learned.ingest(
        [
            {"type": "policy_set", "agent": "agent-0", "auto_apply": False, "by": "later"},
            {"type": "rollback_requested", "agent": "agent-0", "decision_id": applied, "by": "kim"},
        ]
    )
    found = learned.json("explain", applied[:9])
    sample = next(it for it in found["thresholds"] if it["name"] == "min_sample")
    assert (sample["threshold"], sample["margin"]) == (100, found["runs"]["behind"]["runs"] - 100)
    assert all(it["passed"] and (it["margin"] is None or it["margin"] >= 0) for it in found["thresholds"])
    assert found["runs"]["behind"]["runs"] == sum(arm["runs"] for arm in found["arms"])
    assert found["runs"]["latest"][0]["run_id"] == found["decision"]["run_id"]
    assert found["runs"]["since"]["scope"] == "with strategy new"
    assert [(it["name"], it["value"], it["set_by"]) for it in found["policy"] if it["set_at"]] == [
        ("auto_apply", True, None)
    ]
    assert [it["kind"] for it in found["before"]] == ["experiment_started", "experiment_won"]
    assert found["after"][-1]["kind"] == "strategy_rolled_back"

    text = learned.output("explain", found["after"][-1]["decision_id"])
    assert "a rollback_requested event from kim" in text
    assert "auto_apply = no, set by later" in text


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_every_kind_of_decision_is_explained(strop, embedded_home, is_upgraded):
    if is_upgraded:
        unpack(Path(__file__).parents[1] / "fixtures" / "store-2", embedded_home)
    else:
        strop.call("ingest", "--operator", strop.write(first_events()))
    rows = strop.sql("SELECT decision_id, kind FROM decisions ORDER BY seq DESC LIMIT 1 BY kind")
    assert {"rules_changed" if is_upgraded else "pattern_detected", "strategy_rolled_back"} < {
        row["kind"] for row in rows
    }
    with open_store() as store:
        for row in rows:
            found = explain_decision(Session(store, Caller.local()), ExplainDecision(decision_id=row["decision_id"]))
            assert found.model_dump(mode="json")["decision"]["kind"] == row["kind"]
            if row["kind"] in ("pattern_detected", "flaky_detected", "task_quarantined", "strategy_rolled_back"):
                assert found.thresholds and all(it.passed for it in found.thresholds)
                assert found.runs.behind.runs > 0
            print_explanation(found)


def test_users_text_cannot_reach_the_terminal(strop):
    strop.ingest([{"type": "policy_set", "min_sample": 5, "by": "\x1b[2Jeve\nPolicy in force"}])
    text = strop.output("explain", first_id(strop, "policy_changed"))
    assert ("\x1b" in text, text.count("\nPolicy in force")) == (False, 1)


@pytest.mark.parametrize(("prefix", "words"), [("", "decision_id"), ("' OR 1 --", "no decision")])
def test_an_id_must_name_one_decision(learned, prefix, words):
    result = learned.call("explain", prefix)
    assert (result.code, words in result.err) == (2, True)


def test_a_rollback_cites_the_runs_that_caused_it_and_needs_a_person_until_the_slot_changes(strop):
    served = {"agent": "a", "strategy": "new", "timestamp": "2020-01-01T00:00:00Z"}
    strop.ingest([*steering(["a"]), {"type": "policy_set", "min_success": 0.5}, *runs(800, ["a"])])
    strop.ingest([*steady(700, 12, **served), *steady(40, 1, error="Quota exceeded", **served)])
    found = strop.json("explain", first_id(strop, "strategy_rolled_back"))
    behind, guard = found["runs"]["behind"], found["facts"]["guard"]
    assert behind["runs"] == guard["recent_runs"] < 100
    assert behind["successes"] / behind["runs"] == pytest.approx(guard["observed"])
    assert found["runs"]["errors"][0]["example"] == "Quota exceeded"
    assert found["details"][0]["decision_id"] == first_id(strop, "strategy_applied")
    assert "rollback" in [it["kind"] for it in strop.json("status")["attention"]]
    strop.ingest([{"type": "proposal_approved", "experiment": "e", "strategy": "new"}])
    assert "rollback" not in [it["kind"] for it in strop.json("status")["attention"]]

    strop.ingest([*steady(25, 5, **served | {"task": "later"}), {"type": "rollback_requested", "cycle": 1}])
    by_operator = "SELECT decision_id FROM decisions WHERE JSONExtractString(evidence, 'cause') = 'operator'"
    behind = strop.json("explain", strop.sql(by_operator)[0]["decision_id"])["runs"]["behind"]
    assert (behind["runs"], behind["successes"]) == (25, 20)
