"""Tests of means that have no upper limit, such as a cost or a duration.

No test of such a mean can be exact, since a rare huge value may not have come yet. These are asymptotic confidence
sequences (Waudby-Smith and others, "Time-uniform central limit theory"): a normal mixture over the z-score.
"""

from math import inf, log, sqrt
from typing import NamedTuple

# With fewer runs, their spread says too little.
LEAST_RUNS = 20
# The runs at which the mixture's prior weighs as much as the data.
_PRIOR_RUNS = 30


class Mean(NamedTuple):
    """A weighted mean, from sums over its runs of w, w x, w^2, w^2 x and w^2 x^2."""

    weight: float
    total: float
    squared_weight: float
    cross: float
    squares: float

    @property
    def runs(self) -> float:
        """How many equally weighted runs would say as much."""
        return self.weight**2 / self.squared_weight if self.weight > 1e-9 else 0.0

    @property
    def value(self) -> float | None:
        return self.total / self.weight if self.weight > 1e-9 else None

    def variance(self) -> float:
        """Of the mean."""
        mean = self.total / self.weight
        spread = self.squares - 2 * mean * self.cross + mean * mean * self.squared_weight
        return max(0.0, spread) / self.weight**2


def covariance(first: Mean, second: Mean, shared: Mean) -> float:
    """Of two means that have runs in common. In `shared`, w^2 is the product of a run's two weights."""
    one, other = first.total / first.weight, second.total / second.weight
    products = shared.squares - (one + other) * shared.cross + one * other * shared.squared_weight
    return products / (first.weight * second.weight)


def evidence_of(lead: float, variance: float, runs: float) -> float:
    """That a quantity which is estimated at `lead`, with this variance, is above zero.

    >>> [evidence_of(lead, variance=1.0, runs=300) > 2.3 for lead in (-9.0, 2.0, 3.0)]
    [False, False, True]
    """
    if runs < LEAST_RUNS or lead <= 0.0:
        return -inf
    information = runs / _PRIOR_RUNS
    z = lead / sqrt(variance) if variance > 0.0 else inf
    return (z * z * information / (1 + information) - log(1 + information)) / 2
