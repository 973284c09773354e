"""Which way the score is moving over the latest cycles."""

from collections.abc import Sequence
from math import sqrt

from river import stats

TREND_CYCLES = 10
_STANDARD_ERRORS = 2.5
_LEAST_CHANGE = 0.01
# What speed and cost may add to the variance of one run's score.
_OTHER_VARIANCE = 0.02


def trend_of(cycles: Sequence[tuple[float, int]]) -> str | None:
    """From each cycle's score and runs: the sign of a weighted regression line, if it stands out from the noise.

    >>> trend_of([(0.6, 500), (0.65, 500), (0.7, 500)]), trend_of([(0.6, 20), (0.65, 20), (0.7, 20)])
    ('improving', 'stable')
    """
    if len(cycles) < 2:
        return None
    positions, scores, together = stats.Var(ddof=0), stats.Var(ddof=0), stats.Cov(ddof=0)
    for position, (score, runs) in enumerate(cycles):
        positions.update(position, runs)
        scores.update(score, runs)
        together.update(position, score, runs)
    slope, mean = together.get() / positions.get(), scores.mean.get()
    # A run's score lies in [0, 1], which bounds its variance. Cycles may scatter more than that explains.
    variance = mean * (1 - mean) + _OTHER_VARIANCE
    if len(cycles) > 2:
        variance = max(variance, scores.n * (scores.get() - slope * together.get()) / (len(cycles) - 2))
    error = sqrt(variance / (positions.n * positions.get()))
    if abs(slope) < _STANDARD_ERRORS * error or abs(slope) * (len(cycles) - 1) < _LEAST_CHANGE:
        return "stable"
    return "improving" if slope > 0 else "declining"
