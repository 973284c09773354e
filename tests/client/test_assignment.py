import itertools
import random
from collections import Counter

import msgspec
import pytest

from strop.client import assignment
from strop.client.assignment import Assignment, Strategies
from strop_schemas.redaction import hashed_key
from strop_schemas.routing import Range, Route, Split, Table
from strop_schemas.strategies import LiveExperiment, Routing, SlotState
from tests.support.decisions import decision, drawing, serving

EVEN = {"old": 0.5, "new": 0.5}


def following(*decisions):
    strategies = Strategies()
    for each in decisions:
        strategies.hear(each)
    return strategies


def by_key(strategies, count=4_000):
    return [strategies.assign(key=key).strategy for key in range(count)]


def test_a_slot_that_no_decision_names_gives_the_default():
    strategies = following(decision(1, kind="pattern_detected"), serving(2, "new", slot="prompt"))
    assert strategies.assign(default="old") == Assignment("default", "old")


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_highest_seq_stands_in_any_order(order):
    history = [drawing(1, EVEN), serving(2, "new"), serving(3, "old", {"retries": 2})]
    assert following(*(history[index] for index in order)).assign() == Assignment("default", "old", {"retries": 2})


def test_draws_follow_the_weights_and_carry_them():
    weights = {"a": 0.7, "b": 0.2, "c": 0.1}
    strategies = following(drawing(1, weights))
    assignment.draw_random.seed(1)
    answers = [strategies.assign(key="ignored") for _ in range(20_000)]
    counts = Counter(answer.strategy for answer in answers)
    assert {name: count / 20_000 for name, count in counts.items()} == pytest.approx(weights, abs=0.01)
    assert all(it == Assignment("default", it.strategy, {"model": it.strategy}, "e", weights) for it in answers)


def test_an_agent_that_seeds_random_does_not_fix_the_draw():
    strategies, drawn = following(drawing(1, EVEN)), set()
    for _ in range(100):
        random.seed(0)
        drawn.add(strategies.assign().strategy)
    assert drawn == {"old", "new"}


def test_a_sticky_key_keeps_its_strategy_and_is_logged_as_a_hash():
    strategies = following(drawing(1, EVEN, sticky=True))
    assert by_key(strategies) == by_key(following(drawing(7, EVEN, sticky=True)))
    assert strategies.assign(key=17) == strategies.assign(key="17")
    assert strategies.assign(key=17).sticky_key == hashed_key("17")
    assert strategies.assign().sticky_key is None


@pytest.mark.parametrize("other", [{"name": "another"}, {"agent": "another"}])
def test_sticky_draws_are_independent_between_experiments(other):
    first, second = (by_key(following(drawing(1, EVEN, sticky=True, **where))) for where in ({}, other))
    assert [count / 4_000 for count in Counter(zip(first, second, strict=True)).values()] == pytest.approx(
        [0.25] * 4, abs=0.025
    )


@pytest.mark.parametrize("key", ["k" * 1_000, "half a pair \ud800"])
def test_a_key_that_no_run_could_hold_still_sticks(key):
    strategies = following(drawing(1, EVEN, sticky=True))
    assert len({(it.strategy, it.sticky_key) for it in (strategies.assign(key=key) for _ in range(20))}) == 1


def test_a_rising_share_moves_keys_one_way():
    stages = [by_key(following(drawing(1, {"old": 1 - it, "new": it}, sticky=True))) for it in (0.05, 0.25, 0.5)]
    assert set(zip(*stages, strict=True)) == {("old",) * (3 - n) + ("new",) * n for n in range(4)}


ROUTING = Routing(
    Table([Route({"topic": ["law"]}, "small"), Route({"length": Range(below=100)}, "medium")], "large"),
    {"small": {"model": "s"}},
)


def in_state(*fields, **more):
    state = msgspec.to_builtins(SlotState("default", *fields, **more))
    return following(decision(1).model_copy(update={"evidence": {"slot_state": state}}))


def test_a_table_serves_by_context():
    strategies = in_state("table", routing=ROUTING)
    assert strategies.assign(context={"topic": "law", "length": "5"}) == Assignment("default", "small", {"model": "s"})
    contexts = {"length": "5"}, {"length": "100"}, {"length": "long"}, None
    assert [strategies.assign(context=it).strategy for it in contexts] == ["medium", "large", "large", "large"]
    assert strategies.context_keys("default") == ["topic", "length"]


def test_a_table_on_trial_logs_the_chances_for_the_context():
    trial = LiveExperiment("e", "large", {"large": 0.6, "table": 0.4}, routings={"table": ROUTING})
    strategies = in_state("large", experiment=trial)
    assert strategies.assign(context={"topic": "law"}).weights == {"large": 0.6, "small": 0.4}
    assert strategies.assign(context={"topic": "art"}) == Assignment("default", "large", {}, "e", {"large": 1.0})


def test_other_contexts_take_no_part_in_a_confined_experiment():
    strategies = in_state("old", experiment=LiveExperiment("e", "old", EVEN, sticky=True, where={"tier": ["pro"]}))
    assert strategies.assign(key=1, context={"tier": "pro"}).weights == EVEN
    assert strategies.assign(key=1, context={"tier": "free"}) == strategies.assign() == Assignment("default", "old")


def test_exploration_draws_only_where_a_split_matches():
    splits = [Split({"topic": ["law"]}, {"old": 0.7, "new": 0.3})]
    strategies = in_state("old", experiment=LiveExperiment("e", "old", EVEN, splits=splits))
    assert strategies.assign(context={"topic": "law"}).weights == {"old": 0.7, "new": 0.3}
    assert strategies.assign(context={"topic": "art"}) == Assignment("default", "old", {}, "e", {"old": 1.0})
