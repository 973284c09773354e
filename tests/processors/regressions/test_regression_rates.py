"""How often each verdict is wrong, on seeded streams."""

import numpy as np
import pytest

from benchmarks.regressions import BEFORE, UNCHANGED, WORSENED, first_alarms, outcomes, shifts_in

STREAMS = 25


@pytest.mark.parametrize("case", UNCHANGED)
def test_false_alarms_are_rare(case):
    assert len(first_alarms(UNCHANGED[case], STREAMS)) <= (5 if "wander" in case else 2)


@pytest.mark.parametrize(("case", "runs"), list(zip(WORSENED, (50, 100, 130, 1100, 100, 80), strict=True)))
def test_a_real_change_is_found_soon(case, runs):
    delays = [run - BEFORE for run, _ in first_alarms(WORSENED[case], STREAMS) if run > BEFORE]
    assert len(delays) >= STREAMS - 1
    assert np.median(delays) <= runs


@pytest.mark.parametrize(
    ("stages", "verdict", "least", "most"),
    [
        ([(0.85, 10_000)], "improved", 0, 1),
        ([(0.85, 1000), (0.7, 6000)], "recovered", 0, 1),
        ([(0.998, 1000), (0.9, 6000)], "recovered", 0, 1),
        ([(0.9, 1000), (0.02, 150), (0.9, 300)], "recovered", STREAMS - 1, STREAMS),
        ([(0.93 - step / 100, 500) for step in range(20)], "worsened", STREAMS, STREAMS),
    ],
    ids=["no change", "a lasting fall", "one from near 100%", "an outage", "a slow slide"],
)
def test_the_other_verdicts(stages, verdict, least, most):
    streams = (shifts_in(outcomes(np.random.default_rng(seed), *stages)) for seed in range(STREAMS))
    assert least <= sum(any(shift.kind == verdict for _, shift in found) for found in streams) <= most
