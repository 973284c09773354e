import pytest

from strop_schemas.errors import BadEvent
from tests.support.folding import assert_pure_fold
from tests.support.trials import AUTO_APPLY, Loop, started, verdict

TOPICS = ["law", "math", "chat", "code"]
BY_HAND = {"t": {"routes": [{"when": {"topic": ["chat", "code"]}, "strategy": "small"}]}}


def rates(context):
    """The small model is a little better at chat and code."""
    return {"large": 0.96, "small": 0.975 if context["topic"] in ("chat", "code") else 0.6}


def follow(loop, count, world=rates, batch=250):
    topics = {"context": lambda: {"topic": loop.rng.choice(TOPICS)}}
    return loop.follow(count, world, batch, **topics, cost_usd=loop.priced(large=0.01, small=0.001))


def table(loop):
    return {topic: loop.strategies.assign(context={"topic": topic}).strategy for topic in [*TOPICS, "new"]}


RIGHT = {"law": "large", "math": "large", "chat": "small", "code": "small", "new": "large"}


def test_a_table_is_learned_proved_and_served():
    loop = follow(Loop(AUTO_APPLY, started("large", "small", goal="cost", per=["topic"])), 12_000)
    assert table(loop) == RIGHT and loop.row()["result"] == "applied"
    routed, rest = loop.row(loop.row()["applied"])["routes"]
    assert (routed["context"], rest["context"]) == ("topic is chat or code", "otherwise")
    assert (routed["share"], routed["cost_usd"]) == pytest.approx((0.5, 0.001), rel=0.1)
    assert loop.reports("strategy")["default"]["saved_per_1000_usd"] == pytest.approx(4.5, rel=0.1)
    assert_pure_fold(loop.events[:7000], range(1, 7000, 1231))


def test_by_default_a_learned_table_waits_for_an_approval_and_a_rejection_ends_the_search():
    loop = follow(Loop(started("large", "small", goal="cost", per=["topic"])), 10_000)
    assert loop.serves()["strategy"] == "large" and loop.decided("strategy_proposed")
    loop.send(verdict("rejected", "e-table-1", "e-table-1"))
    assert loop.row()["result"] == "stopped" and loop.serves()["experiment"] is None


def test_runs_without_the_key_hold_the_search():
    loop = Loop(started("large", "small", per=["topic"])).follow(1100, {"large": 0.9, "small": 0.9}, batch=550)
    assert loop.strategies.context_keys("default") == ["topic"]
    assert loop.row()["hold"] == "missing_data" and "context key 'topic'" in loop.row()["blockers"][0]


def test_a_table_by_hand_is_guarded_rolled_back_and_tried_again_like_any_strategy():
    plan = started("large", "t", goal="cost", tables=BY_HAND, configs={"small": {"model": "s"}})
    loop = follow(Loop(AUTO_APPLY, plan), 4000)
    assert table(loop) == RIGHT and loop.strategies.assign(context={"topic": "chat"}).config == {"model": "s"}
    follow(loop, 200, lambda _: {"large": 0.97, "small": 0.1}, batch=25)
    (undone,) = loop.decided("strategy_rolled_back")
    assert undone.evidence["served"] == ["large", "small"] and set(table(loop).values()) == {"large"}
    assert table(follow(loop, 8000)) == RIGHT and loop.row("e-retrial-1")["result"] == "applied"


def test_a_confined_winner_serves_only_its_contexts_and_the_next_is_laid_over_it():
    def world(context):
        return {"large": 0.7, "small": 0.95 if context["topic"] in ("chat", "code") else 0.1}

    loop = follow(Loop(AUTO_APPLY, started("large", "small", where={"topic": "chat"})), 2000, world)
    serving = loop.serves()["strategy"]
    assert serving == "small where topic is chat" and table(loop) == RIGHT | {"code": "large"}
    follow(loop.send(started(serving, "small", experiment="f", where={"topic": "code"})), 2000, world)
    assert table(loop) == RIGHT and not loop.decided("experiment_held")
    follow(loop.send({"type": "rollback_requested", "decision_id": loop.decided("strategy_applied")[1].decision_id}), 1)
    assert table(loop) == RIGHT | {"code": "large"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tables": {"x": BY_HAND["t"]}}, "not among the challengers"),
        ({"tables": {"t": {"routes": [{"when": {"n": 1}, "strategy": "t"}]}}}, "cannot lead to the table"),
        ({"tables": {"t": {"routes": [{"when": {"n": {"least": 2, "below": 1}}, "strategy": "b"}]}}}, "no number"),
        ({"tables": BY_HAND, "where": {"topic": "law"}}, "use the key 'topic' too"),
        ({"per": ["topic"], "sticky": True}, "cannot be adaptive, ramped or sticky"),
    ],
)
def test_a_malformed_plan_is_refused(fields, cause):
    with pytest.raises(BadEvent, match=cause):
        Loop(started("large", "t", **fields))


def test_the_guard_of_a_confined_winner_judges_it_by_its_own_contexts():
    def world(context):
        return {"large": 0.3, "small": 0.6} if context["topic"] == "law" else {"large": 0.98}

    def cost(run):
        return 0.01 if run["context"]["topic"] == "law" else 1.0

    loop = Loop(started("large", "small", where={"topic": "law"}))
    fields = {"context": lambda: {"topic": loop.rng.choice(TOPICS)}, "cost_usd": cost, "task": None}
    loop.follow(1500, world, 250, **fields).send(verdict("approved", "small")).follow(4000, world, 250, **fields)
    assert not loop.decided("strategy_rolled_back") and loop.reports("strategy")["default"]["guard_runs"] < 1200
