import random
from math import comb

import pytest

from strop_processors.convergence.comparison import compare
from strop_processors.convergence.factors import cross
from strop_processors.convergence.reading import direction
from strop_schemas.policy import DEFAULT_POLICY


def sampled(rng, rates, runs):
    def failures(rate):
        return sum(rng.random() < rate for _ in range(runs))

    return {f"t{n}": (runs, failures(before), runs, failures(after)) for n, (before, after) in enumerate(rates)}


def test_nothing_shared():
    comparison = compare({})
    assert (comparison.tasks, comparison.fixed, comparison.success_after, comparison.z) == (0, [], None, 0)


@pytest.mark.parametrize("runs", [2, 3, 10])
def test_noise_alone_seldom_names_a_task(runs):
    rng = random.Random(runs)
    rates = [(rate, rate) for rate in [0] * 60 + [1] * 20 + [rng.random() for _ in range(20)]]
    comparisons = [compare(sampled(rng, rates, runs)) for _ in range(200)]
    assert sum(direction(it, DEFAULT_POLICY) != "stalling" for it in comparisons) <= 20


def test_real_changes_stand_out_from_noise():
    rates = [(1, 0)] * 5 + [(0, 1)] * 2 + [(0, 0)] * 80 + [(0.4, 0.4)] * 13
    comparison = compare(sampled(random.Random(1), rates, 4))
    assert (comparison.fixed, comparison.regressed) == ([f"t{n}" for n in range(5)], ["t5", "t6"])
    assert comparison.within_noise > 0


def test_a_broad_gain_shows_even_where_no_single_task_does():
    comparison = compare(sampled(random.Random(1), [(0.4, 0.25)] * 300, 2))
    assert (comparison.fixed, direction(comparison, DEFAULT_POLICY)) == ([], "improving")


def test_retrying_only_failures_does_not_inflate_the_noise():
    tables = {f"t{n}": (1, 0, 1, 0) for n in range(200)} | {"retried": (2, 1, 1, 0), "broke": (1, 0, 3, 3)}
    tables |= {f"mended-{n}": (3, 3, 1, 0) for n in range(2)}
    comparison = compare(tables)
    assert (comparison.regressed, len(comparison.fixed)) == (["broke"], 2)


@pytest.mark.parametrize("after", range(8))
def test_one_task_is_judged_by_fishers_exact_test(after):
    tail = sum(comb(20, k) * comb(20, 9 + after - k) for k in range(9, 10 + after)) / comb(40, 9 + after)
    assert bool(compare({"t": (20, 9, 20, after)}).fixed) == (2 * tail <= 0.1)


def test_large_counts():
    assert compare({"t": (10**6, 500_000, 10**6, 1), "u": (10**6, 500_000, 10**6, 499_990)}).fixed == ["t"]


def crossed(rng, rates, shared):
    return {
        cell: {f"{'' if shared else cell}{n}": (1, int(rng.random() >= rate)) for n in range(1500)}
        for cell, rate in rates.items()
    }


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("interaction", [0, 0.2])
def test_main_effects_and_interaction(shared, interaction):
    rates = {("m1", "f1"): 0.4, ("m1", "f2"): 0.4, ("m2", "f1"): 0.6, ("m2", "f2"): 0.6 + interaction}
    crossing = cross(("model", "format"), crossed(random.Random(1), rates, shared))
    truths = {"model": 0.2 + interaction / 2, "format": interaction / 2, "interaction": interaction}
    assert crossing.paired_tasks == 1500 * shared
    assert [effect.term for effect in crossing.effects] == list(truths)
    for effect in crossing.effects:
        assert effect.low < truths[effect.term] < effect.high
        assert effect.clear == bool(truths[effect.term])


def test_two_tasks_that_agree_prove_nothing():
    results = {(m, f): {"t": (1, int(m == "m1")), "u": (1, int(m == "m1"))} for m in ("m1", "m2") for f in "ab"}
    assert not any(effect.clear for effect in cross(("model", "format"), results).effects)
