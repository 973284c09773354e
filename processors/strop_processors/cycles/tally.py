"""Sums over a stretch of runs, and the measures that follow from them."""

from math import sqrt
from operator import sub
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from strop_processors.runs import Runs
from strop_schemas.policy import Policy
from strop_schemas.rows.cycles import Measures


class Tally(NamedTuple):
    """The difference of two running tallies is that of the runs between them."""

    runs: float = 0.0
    failures: float = 0.0
    errors: float = 0.0
    timed: float = 0.0
    costed: float = 0.0
    duration_ms: float = 0.0
    cost_usd: float = 0.0
    duration_squares: float = 0.0
    cost_squares: float = 0.0

    def running(self, runs: Runs) -> NDArray[np.float64]:
        """Column N holds this tally with the first N runs added."""
        table = np.empty((len(self), len(runs) + 1))
        table[:, 0], steps = self, table[:, 1:]
        steps[0], steps[1] = 1.0, ~runs.success
        steps[2] = steps[1] * runs.has("error")
        steps[5], steps[6] = runs.numbers("duration_ms"), runs.numbers("cost_usd")
        steps[3:5] = steps[5:7] >= 0.0
        np.fmax(steps[5:7], 0.0, out=steps[5:7])
        np.square(steps[5:7], out=steps[7:9])
        return np.add.accumulate(table, axis=1, out=table)

    def since(self, earlier: "Tally") -> "Tally":
        return Tally(*map(sub, self, earlier))

    def relabelled(self, step: int, has_error: bool) -> Self:
        """A mark made one more of the runs a failure, or one fewer, or changed nothing."""
        return self._replace(failures=self.failures + step, errors=self.errors + step * has_error)

    def measures(self, baseline: "Tally", policy: Policy) -> Measures:
        if not self.runs:
            return Measures()
        duration, cost = _mean(self.duration_ms, self.timed), _mean(self.cost_usd, self.costed)
        error_rate = min(1.0 - self._success_rate, max(0.0, self.errors / self.runs))
        score = self._success_rate * self._earned(baseline, policy)
        return Measures(int(self.runs), self._success_rate, error_rate, duration, cost, score)

    def improvement(self, baseline: "Tally", policy: Policy) -> tuple[float, float] | None:
        """The score as a multiple of the baseline's, less 1, and its standard error. None if either has no runs."""
        if not (self.runs and baseline.runs and baseline._success_rate):
            return None
        earned, earned_before = self._earned(baseline, policy), baseline._earned(baseline, policy)
        before = baseline._success_rate * earned_before
        ratio = self._success_rate * earned / before
        variance = self._variance(earned, policy) + ratio**2 * baseline._variance(earned_before, policy)
        return ratio - 1.0, sqrt(variance) / before

    @property
    def _success_rate(self) -> float:
        return min(1.0, max(0.0, 1.0 - self.failures / self.runs))

    def _earned(self, baseline: "Tally", policy: Policy) -> float:
        """What a success is worth: the experiments' score, with the baseline's duration and cost as the usual ones."""
        speed = _lowness(_mean(self.duration_ms, self.timed), _mean(baseline.duration_ms, baseline.timed))
        thrift = _lowness(_mean(self.cost_usd, self.costed), _mean(baseline.cost_usd, baseline.costed))
        earned = policy.success_weight + policy.speed_weight * speed + policy.cost_weight * thrift
        return earned / (policy.success_weight + policy.speed_weight + policy.cost_weight)

    def _variance(self, earned: float, policy: Policy) -> float:
        """Of the score, by the delta method. `_lowness` moves by at most a quarter of a mean's relative change."""
        rate = (self._success_rate * self.runs + 2) / (self.runs + 4)
        variance = earned**2 * rate * (1 - rate) / self.runs
        weights = policy.success_weight + policy.speed_weight + policy.cost_weight
        for weight, total, squares, runs in (
            (policy.speed_weight, self.duration_ms, self.duration_squares, self.timed),
            (policy.cost_weight, self.cost_usd, self.cost_squares, self.costed),
        ):
            if total > 1e-12 and runs:
                variance += (rate * weight / weights / 4) ** 2 * max(0.0, squares / total**2 - 1 / runs)
        return variance


def _mean(total: float, runs: float) -> float | None:
    return total / runs if runs else None


def _lowness(amount: float | None, usual: float | None) -> float:
    return 0.5 if amount is None or usual is None or not amount + usual else usual / (usual + amount)
