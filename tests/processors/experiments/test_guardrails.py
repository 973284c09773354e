import pytest

from strop_schemas.errors import BadEvent
from tests.support.trials import AUTO_APPLY, Loop, started, verdict

CLEAR_WIN = {"a": 0.7, "b": 0.95}
EQUAL = {"a": 0.95, "b": 0.95}


def blockers(loop):
    (proposal,) = [row for row in loop.reports("proposal").values() if row["status"] == "open"]
    return " | ".join(proposal["blockers"])


@pytest.mark.parametrize(
    ("measure", "words"), [("cost_usd", "cost is $"), ("tokens", "token count is"), ("duration_ms", "duration is")]
)
def test_a_dear_or_slow_winner_is_only_proposed_with_the_price_of_its_gain(measure, words):
    loop = Loop(AUTO_APPLY, started())
    loop.follow(1000, {"a": 0.5, "b": 0.95}, **{measure: lambda run: 100 if run["strategy"] == "a" else 300})
    assert all(part in blockers(loop) for part in (words, "3.00 times", "at most 1.5 times", "each further success"))
    assert loop.serves()["strategy"] == "a" and "|" not in blockers(loop)


def test_a_winner_a_little_dearer_is_applied_once_that_is_shown():
    loop = Loop(AUTO_APPLY, started())
    loop.follow(1500, CLEAR_WIN, cost_usd=loop.priced(a=1, b=1.2), duration_ms=loop.priced(a=900, b=1000))
    (applied,) = loop.decided("strategy_applied")
    assert [it["verdict"] for it in applied.evidence["guardrails"]] == ["kept", "kept"]


def test_a_rare_huge_cost_counts():
    loop = Loop(AUTO_APPLY, started(min_sample=300))
    loop.follow(800, CLEAR_WIN, cost_usd=lambda run: 200 if run["strategy"] == "b" and loop.runs_made % 20 == 0 else 1)
    assert "its limit of at most 1.5 times" in blockers(loop)


@pytest.mark.parametrize(("costs", "is_applied"), [({"a": 0, "b": 0}, True), ({"a": 1, "b": None}, False)])
def test_a_free_strategy_passes_and_an_unknown_cost_does_not(costs, is_applied):
    loop = Loop(AUTO_APPLY, started()).follow(500, CLEAR_WIN, cost_usd=lambda run: costs[run["strategy"]])
    assert bool(loop.decided("strategy_applied")) == is_applied


def test_an_operators_limit_on_cost_replaces_the_policys():
    loop = Loop(AUTO_APPLY, started(limits=["cost_usd<=5x"]))
    assert loop.follow(600, CLEAR_WIN, cost_usd=loop.priced(a=1, b=3)).serves()["strategy"] == "b"


@pytest.mark.parametrize(("limit", "is_dropped"), [("refund<=5", True), ("refund<=2x", True), ("refund>=1", False)])
def test_a_challenger_that_breaks_a_limit_is_dropped_before_the_minimum_sample(limit, is_dropped):
    loop = Loop(started(limits=[limit], min_sample=5000))
    refund = loop.priced(a=2, b=12)
    loop.run(200, CLEAR_WIN, context=lambda run: {"refund": str(refund(run))})
    assert ["its refund is" in it.summary for it in loop.decided("strategy_dropped")] == [True] * is_dropped


def test_a_limit_on_a_pattern():
    def error(run):
        return None if run["success"] else "PermissionError: denied" if run["strategy"] == "b" else "TimeoutError: slow"

    loop = Loop().run(200, {"b": 0.5}, experiment=None, error=error)
    pattern = loop.decided("pattern_detected")[0].subject
    loop.send(started(limits=[f"pattern.{pattern}<=2%"], min_sample=5000)).follow(
        600, {"a": 0.6, "b": 0.8}, error=error
    )
    assert f"its rate of pattern {pattern} is" in loop.decided("strategy_dropped")[0].summary


@pytest.mark.parametrize("limit", ["cost", "cost_usd<=0", "pattern.p<=5", "x<=1.2.3", {"measure": "tokens"}])
def test_a_malformed_limit_is_refused(limit):
    with pytest.raises(BadEvent, match="limits"):
        Loop(started(limits=[limit]))


@pytest.mark.parametrize(("measure", "factor"), [("cost_usd", 10), ("duration_ms", 12), ("cost_usd", 2.2)])
def test_the_guard_watches_the_approved_price_and_the_retrial_does_not_bring_a_dear_one_back(measure, factor):
    loop = Loop(started())
    loop.follow(400, {"a": 0.5, "b": 0.95}, **{measure: loop.priced(a=100, b=400)}).send(verdict("approved"))
    loop.follow(1000, CLEAR_WIN, batch=500, **{measure: loop.priced(a=100, b=400)})
    assert loop.serves()["strategy"] == "b"
    loop.follow(1500, CLEAR_WIN, **{measure: loop.priced(a=100, b=400 * factor)})
    (undone,) = loop.decided("strategy_rolled_back")
    assert undone.evidence["guard"]["measure"] == measure and 1350 < undone.evidence["guard"]["since_place"] < 1450
    assert loop.row("e-retrial-1")["result"] == "baseline_kept" and loop.served[1400:].count("b") < 250


@pytest.mark.parametrize(("goal", "measure"), [("cost", "cost_usd"), ("cost", "tokens"), ("speed", "duration_ms")])
def test_as_good_and_cheaper_wins_and_is_applied(goal, measure):
    loop = Loop(AUTO_APPLY, started(goal=goal))
    loop.follow(5000, {"a": 0.97, "b": 0.97}, batch=250, **{measure: lambda run: 500 if run["strategy"] == "a" else 50})
    assert "with 90% less" in loop.decided("experiment_won")[0].summary and loop.serves()["strategy"] == "b"
    assert loop.arm("b")["gain_low"] > -0.02
    if measure == "cost_usd":
        slot = loop.reports("strategy")["default"]
        assert slot["saved_usd"] == pytest.approx(450 * (5000 - loop.row()["runs"]))


def test_with_the_goal_cost_a_challenger_that_saves_nothing_is_dropped():
    loop = Loop(started(goal="cost"))
    loop.follow(600, CLEAR_WIN, cost_usd=loop.priced(a=1, b=1.5))
    assert "it saves nothing" in loop.decided("strategy_dropped")[0].summary and not loop.decided("experiment_won")
