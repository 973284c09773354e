import pytest

from tests.support.folding import assert_pure_fold
from tests.support.trials import AUTO_APPLY, Loop, started, verdict

USUAL, OUTAGE, BROKEN = {"a": 0.7, "b": 0.95}, {"a": 0.2, "b": 0.28}, {"a": 0.7, "b": 0.4}


def applied(*events, seed=1):
    loop = Loop(AUTO_APPLY, *events, started(configs={"b": {"model": "large"}}), seed=seed).follow(600, USUAL)
    assert loop.serves()["strategy"] == "b"
    return loop


@pytest.mark.parametrize("outage", [OUTAGE, {"a": 0.7, "b": 0.01}])
def test_a_strategy_returns_after_an_outage_and_the_record_says_why(outage):
    loop = applied().follow(150, outage).follow(1000, USUAL)
    (undone,), (_, returned) = loop.decided("strategy_rolled_back"), loop.decided("strategy_applied")
    assert returned.evidence["returns"] == undone.decision_id and "not its fault" in returned.summary
    assert loop.serves() == {"slot": "default", "strategy": "b", "config": {"model": "large"}, "experiment": None}
    assert [row["status"] for row in loop.reports("proposal").values()] == ["returned", "applied"]
    assert_pure_fold(loop.events, range(590, len(loop.events), 97))


def test_a_rollback_names_the_runs_that_caused_it():
    loop = applied().follow(500, USUAL).follow(100, OUTAGE)
    (undone,) = loop.decided("strategy_rolled_back")
    guard = undone.evidence["guard"]
    assert 1080 < guard["since_place"] < 1110 and guard["recent_runs"] == undone.place - guard["since_place"] + 1
    assert guard["observed"] < 0.6 and undone.evidence["applied_place"] == loop.decided("strategy_applied")[0].place


def test_a_broken_strategy_loses_its_retrial_and_stays_out():
    loop = applied().follow(3000, BROKEN)
    assert loop.row("e-retrial-1")["result"] == "baseline_kept" and loop.serves()["experiment"] is None
    assert loop.served[600:].count("b") < 150


def test_an_approved_strategy_returns_under_that_approval():
    low = {"a": 0.45, "b": 0.75}
    loop = Loop(started()).follow(400, low).send(verdict("approved", by="ops"))
    returned = (
        loop.follow(300, low).follow(150, {"a": 0.05, "b": 0.05}).follow(1200, low).decided("strategy_applied")[1]
    )
    assert (returned.evidence["automatic"], returned.evidence["by"]) == (False, "ops")


def test_an_automatic_one_is_only_proposed_once_auto_apply_is_off():
    loop = applied().follow(150, OUTAGE).send({"type": "policy_set", "auto_apply": False}).follow(1000, USUAL)
    assert loop.decided("strategy_proposed")[-1].experiment == "e-retrial-1" and loop.serves()["strategy"] == "a"


def test_it_cannot_flap():
    loop = applied()
    for _ in range(40):
        loop.follow(60, OUTAGE, batch=60).follow(600, USUAL, batch=100)
    waits = [it.evidence["plan"]["retrial"]["starts_at"] - it.place for it in loop.decided("experiment_started")[1:]]
    assert waits == [200, 2_000, 20_000]


def test_an_operators_rollback_is_final():
    loop = applied().send({"type": "rollback_requested", "cycle": 1}).follow(600, USUAL)
    assert loop.kinds()[-1] == "strategy_rolled_back" and "b" not in loop.served[600:]


@pytest.mark.parametrize("way", ["rollback", "reject", "stop", "start", "policy"])
def test_an_operator_can_end_or_prevent_a_retrial(way):
    loop = applied({"type": "policy_set", "retrial_share": 0 if way == "policy" else 0.2}).follow(100, OUTAGE)
    events = {
        "rollback": {"type": "rollback_requested", "decision_id": loop.decided("strategy_applied")[0].decision_id},
        "reject": verdict("rejected"),
        "stop": {"type": "experiment_stopped", "experiment": "e-retrial-1"},
        "start": started("a", "c", experiment="f"),
        "policy": AUTO_APPLY,
    }
    loop.send(events[way]).follow(600, USUAL | {"c": 0.7})
    assert not loop.rejected and "b" not in loop.served[700:]
