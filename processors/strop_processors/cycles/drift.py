"""Notices, at ticks, that an agent's duration or cost has moved to a new level."""

from itertools import pairwise
from math import exp, log, sqrt
from statistics import fmean, median
from typing import NamedTuple

POINT_RUNS = 30
_FEWEST_POINTS, _MOST_POINTS = 6, 48
# As a share of the level. Less noise than this would make a change of a few percent an alarm.
_LEAST_NOISE = 0.05
# In units of the noise: what each point is forgiven, and what the rest must add up to.
_ALLOWANCE, _THRESHOLD = 1.0, 6.0
_SMALLEST_MEAN = 1e-9


class Shift(NamedTuple):
    before: float
    after: float
    points: int


class Level:
    """A point is the logarithm of a cycle's mean. Small cycles are pooled until they have POINT_RUNS runs.

    Only the points are kept, and River's detector reads them anew at each tick: a snapshot that held the detector
    would make every later command pay a second to import `river.drift`.
    """

    __slots__ = ("amount", "points", "runs")

    def __init__(self) -> None:
        self.amount, self.runs = 0.0, 0
        self.points: list[float] = []

    def add(self, amount: float, runs: int) -> Shift | None:
        self.amount += amount
        self.runs += runs
        if self.runs < POINT_RUNS:
            return None
        *earlier, latest = self.points = [*self.points, log(self.amount / self.runs + _SMALLEST_MEAN)][-_MOST_POINTS:]
        least_noise = max(_LEAST_NOISE, 1 / sqrt(self.runs))
        self.amount, self.runs = 0.0, 0
        if len(self.points) < _FEWEST_POINTS:
            return None
        # The median step is about one standard deviation, and a change of level hardly moves it.
        noise = max(least_noise, median(abs(after - before) for before, after in pairwise(self.points)))
        if abs(latest - fmean(earlier)) <= _ALLOWANCE * noise or not self._has_shifted(noise):
            return None
        self.points = [latest]
        return Shift(exp(median(earlier)), exp(latest), len(earlier) + 1)

    def _has_shifted(self, noise: float) -> bool:
        from river.drift import PageHinkley

        detector = PageHinkley(min_instances=len(self.points), delta=_ALLOWANCE, threshold=_THRESHOLD, alpha=1.0)
        for point in self.points:
            detector.update(point / noise)
        return bool(detector.drift_detected)
