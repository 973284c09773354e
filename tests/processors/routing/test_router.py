import random

import msgspec
import pytest

from strop_processors.routing.keys import MOST_VALUES, Key
from strop_processors.routing.router import Router
from strop_schemas.routing import Range, Route, Table, weights_for

PRICES = {"large": 10.0, "small": 1.0, "poor": 0.5}


def explore(router, context_of, chance_of, runs=30_000, seed=1, between=lambda router: router):
    """Follows the router's draws until it puts a table forward, or ends."""
    rng = random.Random(seed)
    for _ in range(runs):
        context = context_of(rng)
        weights = weights_for(router.splits, context) or {"large": 1.0}
        (strategy,) = rng.choices(list(weights), list(weights.values()))
        success = rng.random() < chance_of(context, strategy)
        if router.learn(context, strategy, weights[strategy], success, PRICES[strategy] * rng.uniform(0.5, 1.5), None):
            router = between(router)
            router.review(0.02)
            if router.trial or router.ended:
                break
    return router


def topics(rng):
    return {"topic": rng.choice(["chat", "faq", "law", "code"]) if rng.random() < 0.97 else f"once-{rng.random()}"}


def small_suits_chat_and_faq(context, strategy):
    return 0.3 if strategy == "poor" else 0.9 if strategy == "large" or context["topic"] in ("chat", "faq") else 0.6


def test_the_table_sends_only_common_easy_topics_to_the_cheap_strategy():
    router = explore(Router.start(["topic"], list(PRICES), "cost"), topics, small_suits_chat_and_faq)
    assert router.trial.table == Table([Route({"topic": ["chat", "faq"]}, "small")], "large")
    (forecast,) = router.trial.forecasts
    assert forecast.share == pytest.approx(0.485, abs=0.03)
    assert forecast.cost == pytest.approx((1, 10), rel=0.05)
    assert forecast.duration is None
    assert weights_for(router.splits, {"topic": "law"}) is None
    assert "poor" not in weights_for(router.splits, {"topic": "chat"})


@pytest.mark.parametrize("seed", range(6))
def test_a_numeric_key_gives_ranges_and_an_idle_key_is_left_out(seed):
    def contexts(rng):
        return {"length": str(rng.randrange(1000)), "region": rng.choice(["eu", "us", "asia"])}

    def chances(context, strategy):
        return 0.95 if strategy == "large" or int(context["length"]) < 450 else 0.55

    router = explore(Router.start(["region", "length"], ["large", "small"], "cost"), contexts, chances, seed=seed)
    while router.trial:
        router.end_trial(won=True)
        router.review(0.02)
    assert {key for route in router.serving.routes for key in route.when} == {"length"}
    cheap = [length for length in range(1000) if router.serving.strategy_for({"length": str(length)}) == "small"]
    assert len(cheap) >= 200
    assert max(cheap) < 480


def test_two_keys_that_matter_only_together_are_both_used():
    def contexts(rng):
        return {"tier": rng.choice(["free", "pro"]), "language": rng.choice(["en", "fi"])}

    def chances(context, strategy):
        suits = (context["tier"] == "free") == (context["language"] == "en")
        return 0.7 if strategy == "large" else 0.9 if suits else 0.5

    table = explore(Router.start(["tier", "language"], ["large", "small"], "score"), contexts, chances).trial.table
    chosen = [table.strategy_for({"tier": t, "language": it}) for t in ("free", "pro") for it in ("en", "fi")]
    assert chosen == ["small", "large", "large", "small"]


def test_where_every_other_strategy_is_worse_it_ends_with_no_trial():
    router = Router.start(["topic"], list(PRICES), "cost")
    router = explore(router, topics, lambda _, strategy: 0.9 if strategy == "large" else 0.5)
    assert (router.trial, router.splits, router.ended) == (None, [], "no better table is in sight")


@pytest.mark.parametrize(
    ("goal", "contexts", "blocker"),
    [
        ("cost", lambda rng: None, "only 0 runs have a value for the context key 'topic'"),
        ("cost", lambda rng: {"topic": f"user-{rng.random()}"}, "no value is common for the context key 'topic'"),
        ("speed", topics, "no randomised run of large has a known duration"),
    ],
)
def test_it_says_what_the_runs_lack(goal, contexts, blocker):
    router = explore(Router.start(["topic"], list(PRICES), goal), contexts, lambda *_: 0.9, runs=1_500)
    assert (router.blocker, router.trial) == (blocker, None)


def test_saving_and_loading_changes_nothing():
    def reloaded(router):
        return msgspec.msgpack.decode(msgspec.msgpack.encode(router), type=Router)

    start = Router.start(["topic"], list(PRICES), "cost")
    again = explore(reloaded(start), topics, small_suits_chat_and_faq, runs=2_000, between=reloaded)
    assert again == explore(start, topics, small_suits_chat_and_faq, runs=2_000)


def test_a_keys_state_is_bounded():
    key = Key("user")
    for number in range(20_000):
        key.observe(f"u{number}" if number % 2 else f"team{number % 120}")
    assert len(key.levels) == MOST_VALUES
    assert len(key.rare) <= 512


@pytest.mark.parametrize(("value", "inside"), [("1", True), ("4.99", True), ("5", False), ("nan", False), ("x", False)])
def test_a_range_holds_its_lower_end_and_only_numbers(value, inside):
    assert (value in Range(1, 5)) == inside
