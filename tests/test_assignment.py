import itertools
import random
from collections import Counter

import pytest

from strop import assignment
from strop.assignment import Assignment, Strategies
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
    assignment._random.seed(1)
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


def test_a_sticky_key_keeps_its_strategy_and_is_logged():
    strategies = following(drawing(1, EVEN, sticky=True))
    assert by_key(strategies) == by_key(following(drawing(7, EVEN, sticky=True)))
    assert strategies.assign(key=17) == strategies.assign(key="17")
    assert strategies.assign(key=17).sticky_key == "17"
    assert strategies.assign().sticky_key is None


@pytest.mark.parametrize("other", [{"name": "another"}, {"agent": "another"}])
def test_sticky_draws_are_independent_between_experiments(other):
    first, second = (by_key(following(drawing(1, EVEN, sticky=True, **where))) for where in ({}, other))
    assert [count / 4_000 for count in Counter(zip(first, second, strict=True)).values()] == pytest.approx(
        [0.25] * 4, abs=0.025
    )


@pytest.mark.parametrize("key", ["k" * 1_000, "half a pair \ud800"])
def test_a_key_that_no_run_could_hold_is_hashed(key):
    assert len(following(drawing(1, EVEN, sticky=True)).assign(key=key).sticky_key) == 64
