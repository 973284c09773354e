import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strop_processors.experiments.guardrails import Reading
from strop_processors.experiments.plan import Guardrail
from strop_processors.outcomes.bet import BETTER, WORSE, Bet, stake_and_exposure
from strop_processors.outcomes.evidence import BET_SIZES, FOCUSED, confidence_of, evidence_needed
from strop_processors.outcomes.mean import Mean
from strop_processors.outcomes.rate import evidence_above, rate_interval
from strop_processors.outcomes.task_means import TASKS, TaskMeans

terms = st.lists(st.floats(-1, 1), min_size=1, max_size=60)


def bet_on(zs):
    bet = Bet()
    for z in zs:
        bet.add(z, 0.5)
    return bet


def exact_evidence(zs):
    wealths = (
        math.exp(share) * math.prod(1 + size * z for z in zs) for share, size in zip(FOCUSED, BET_SIZES, strict=True)
    )
    return math.log(sum(wealths))


@given(terms)
def test_the_power_sums_never_overstate_the_product(zs):
    assert bet_on(zs).evidence() <= exact_evidence(zs) + 1e-9
    assert bet_on(zs).evidence(side=WORSE) <= exact_evidence([-z for z in zs]) + 1e-9


def test_the_power_sums_lose_little_of_the_product():
    rng = random.Random(1)
    zs = [rng.choice((-1, 1)) * ((rng.random() < 0.6) - 0.6) + 0.03 for _ in range(2000)]
    assert exact_evidence(zs) - 0.15 < bet_on(zs).evidence() and exact_evidence(zs) > 2


@pytest.mark.parametrize("chance", [0.02, 0.3, 0.5, 0.9])
@pytest.mark.parametrize(("baseline", "treated"), [(0.5, 0.5), (0.9, 0.88), (0.1, 0.4)])
@pytest.mark.parametrize("prediction", [0.0, 0.4, 1.0])
def test_the_bet_is_fair_at_the_true_effect_whatever_the_prediction(chance, baseline, treated, prediction):
    """The expected wealth after one run, summed exactly over both draws and both outcomes."""
    for side in BETTER, WORSE:
        wealth = 0.0
        for drawn, outcome in itertools.product((False, True), repeat=2):
            rate, (stake, exposure), bet = treated if drawn else baseline, stake_and_exposure(drawn, chance), Bet()
            bet.add(stake * (outcome - prediction), exposure)
            probability = (chance if drawn else 1 - chance) * (rate if outcome else 1 - rate)
            wealth += probability * math.exp(bet.evidence(treated - baseline, side))
        assert 0.9 < wealth <= 1 + 1e-12


@given(terms, st.floats(0.01, 8), st.floats(-0.2, 0.2), st.sampled_from([BETTER, WORSE]))
def test_the_quick_answer_is_the_full_one(zs, needed, than, side):
    bet = bet_on(zs)
    assert bet.reaches(needed, than, side) == (bet.evidence(than, side) > needed)


def test_evidence_neither_overflows_nor_sticks_at_zero():
    bet = bet_on([-1.0] * 30_000)
    assert confidence_of(bet.evidence()) == 0 and confidence_of(bet.evidence(side=WORSE)) == 1
    for _ in range(60_000):
        bet.add(1.0, 0.5)
    assert math.isfinite(bet.evidence()) and confidence_of(bet.evidence()) == 1


def test_a_term_can_be_taken_back():
    bet = bet_on([0.3, -0.9, 0.5])
    bet.remove(-0.9, 0.5)
    assert bet.evidence(0.01) == pytest.approx(bet_on([0.3, 0.5]).evidence(0.01))


def test_an_interval_ends_where_the_evidence_reaches_the_threshold():
    bet = bet_on([0.5, -0.4, 0.1] * 200)
    low, high = bet.interval(3.0)
    assert (bet.evidence(low), bet.evidence(high, WORSE)) == pytest.approx((3.0, 3.0), abs=1e-3)
    assert Bet().interval(3.0) == (-1, 1) and rate_interval(0, 0, 3.0) == (0, 1)


def test_the_data_needed_is_what_it_then_takes():
    multiple = bet_on([0.5, -0.45] * 20).data_needed(2.3)
    assert bet_on([0.5, -0.45] * round(20 * multiple)).evidence() == pytest.approx(2.3, abs=0.01)
    assert bet_on([0.5, -0.55] * 20).data_needed(2.3) is None


def test_a_rate_at_the_floor_rarely_passes_it_under_peeking():
    rng, passed = random.Random(1), 0
    for _ in range(200):
        successes = list(itertools.accumulate(rng.random() < 0.8 for _ in range(1000)))
        looks = range(5, 1001, 5)
        passed += any(evidence_above(0.8, successes[n - 1], n - successes[n - 1]) > evidence_needed(0.9) for n in looks)
    assert 0 < passed <= 20


def test_the_task_model_ignores_tasks_that_tell_nothing():
    model, rng = TaskMeans(), np.random.default_rng(1)
    for _ in range(60):
        model.learn(rng.integers(1, 300, 50, np.uint32), 1.0 * (rng.random(50) < 0.6))
    assert abs(model.predict(np.arange(300, dtype=np.uint32)) - 0.6).max() < 0.08


def test_the_task_model_is_bounded_and_keeps_the_tasks_in_use():
    model, hard = TaskMeans(), np.array([1], np.uint32)
    for start in range(2, 5 * TASKS, 1000):
        model.learn(np.arange(start, start + 1000, dtype=np.uint32), np.ones(1000))
        model.learn(hard, np.zeros(1))
    assert len(model.keys) <= 2 * TASKS
    assert model.predict(hard) < 0.1


@pytest.mark.parametrize("spread", [0.3, 1.2])
def test_a_skewed_mean_at_its_limit_is_rarely_shown_below_it_under_peeking(spread):
    rng, shown, limit = np.random.default_rng(1), 0, Guardrail("cost_usd", 1.0, relative=False)
    for _ in range(200):
        costs = rng.lognormal(-(spread**2) / 2, spread, 2000)
        totals, squares = costs.cumsum().tolist(), (costs**2).cumsum().tolist()
        means = (Mean(n, totals[n - 1], n, totals[n - 1], squares[n - 1]) for n in range(20, 2001, 20))
        shown += any(Reading(limit, it, it, it).evidence() > evidence_needed(0.9) for it in means)
    assert shown <= 26
