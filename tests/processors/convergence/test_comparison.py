import random
from math import comb

import pytest

from strop_processors.convergence.comparison import compare, surely_broken
from strop_processors.convergence.factors import cross
from strop_processors.convergence.reading import judge
from strop_schemas.policy import DEFAULT_POLICY


def sampled(rng, rates, runs):
    def failures(rate):
        return sum(rng.random() < rate for _ in range(runs))

    return {f"t{n}": (runs, failures(before), runs, failures(after)) for n, (before, after) in enumerate(rates)}


def reading(tables):
    return judge(compare(tables), tables, tables, ("a", "b"), DEFAULT_POLICY).reading


def test_nothing_shared():
    comparison = compare({})
    assert (comparison.tasks, comparison.fixed, comparison.success_after, comparison.z) == (0, [], None, 0)


@pytest.mark.parametrize("runs", [1, 2, 3, 10])
def test_with_no_real_change_few_readings_claim_one_and_few_checks_fail(runs):
    rng = random.Random(runs)
    rates = [(rate, rate) for rate in [0.02] * 30 + [rng.random() for _ in range(20)]]
    samples = [sampled(rng, rates, runs) for _ in range(400)]
    readings = list(map(reading, samples))
    failed_checks = [
        it == "regressing" or bool(surely_broken(tables)) for it, tables in zip(readings, samples, strict=True)
    ]
    print(runs, readings.count("improving") + readings.count("regressing"), sum(failed_checks))
    assert readings.count("improving") + readings.count("regressing") <= 28 and sum(failed_checks) <= 20


@pytest.mark.parametrize("runs", [1, 3])
def test_a_real_change_is_seldom_called_a_stall_and_never_the_opposite(runs):
    rng = random.Random(runs)
    readings = [reading(sampled(rng, [(0.15, 0.25)] * 100, runs)) for _ in range(300)]
    print(runs, [readings.count(it) for it in ("stalling", "regressing")])
    assert readings.count("stalling") <= 15 and "improving" not in readings


def test_rerunning_only_the_tasks_that_moved_adds_few_false_readings():
    rng, wrong = random.Random(1), 0
    for _ in range(400):
        rates = [(rate, rate) for rate in [0.02] * 30 + [0.4] * 20]
        tables, again = sampled(rng, rates, 1), sampled(rng, rates, 2)
        for task in judge(compare(tables), tables, tables, ("a", "b"), DEFAULT_POLICY).rerun:
            tables[task] = tuple(map(sum, zip(tables[task], again[task], strict=True)))
        wrong += reading(tables) in ("improving", "regressing")
    print(wrong)
    assert wrong <= 40


@pytest.mark.parametrize("retried", [(1, 0, 2, 1), (2, 1, 1, 0), (1, 1, 2, 2)])
def test_one_retried_task_hides_no_regression(retried):
    tables = {f"t{n}": (1, 0, 1, n < 6) for n in range(39)} | {"retried": retried}
    assert (reading(tables), len(compare(tables).regressed)) == ("regressing", 6)


def test_a_reading_agrees_with_its_success_rates_however_uneven_the_runs():
    rng = random.Random(1)
    for _ in range(300):
        sizes = [(rng.choice((1, 2, 40)), rng.choice((1, 3, 25))) for _ in range(rng.randint(1, 12))]
        tables = {f"t{n}": (a, rng.randint(0, a), b, rng.randint(0, b)) for n, (a, b) in enumerate(sizes)}
        found = compare(tables)
        sign = {"improving": 1, "regressing": -1}.get(reading(tables))
        assert sign is None or sign * (found.success_after - found.success_before) > 0


def test_a_task_that_surely_broke_is_found_beside_others_that_were_fixed():
    tables = {"broke": (6, 0, 6, 6), "unlucky": (6, 0, 6, 2)} | {f"t{n}": (6, 6, 6, 0) for n in range(5)}
    assert (reading(tables), surely_broken(tables)) == ("improving", ["broke"])


def test_real_changes_stand_out_from_noise():
    rates = [(1, 0)] * 5 + [(0, 1)] * 2 + [(0, 0)] * 80 + [(0.4, 0.4)] * 13
    comparison = compare(sampled(random.Random(1), rates, 4))
    assert (comparison.fixed, comparison.regressed) == ([f"t{n}" for n in range(5)], ["t5", "t6"])
    assert comparison.within_noise > 0


def test_a_broad_gain_shows_even_where_no_single_task_does():
    tables = sampled(random.Random(1), [(0.4, 0.25)] * 300, 2)
    assert (compare(tables).fixed, reading(tables)) == ([], "improving")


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
