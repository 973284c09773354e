"""Ranks strategies by success, with the difficulty of their tasks taken out.

The model is success = strategy + task, fitted by least squares, so strategies are only ever compared within a task.
Its variance is that of shuffling each task's outcomes among its runs, as in the Cochran-Mantel-Haenszel test.
"""

from collections.abc import Mapping
from itertools import compress
from math import exp, log1p, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from strop_processors.opportunities.table import Column

Matrix = NDArray[np.float64]

# A strategy with fewer runs is listed but not ranked.
FEWEST_RUNS = 10
# Tasks count as repeating if some strategy has the first share of its runs on tasks that another strategy ran, or the
# second on tasks that ran more than once. A few retries among one-off tasks meet neither.
_SHARED_SHARE, _REPEATED_SHARE = 0.05, 0.5
# The size of gain for which the test is most sensitive.
_LIKELY_GAIN = 0.15
_Z_95 = 1.96


class Gain(NamedTuple):
    """Of one strategy over another. `evidence` is an e-value: between equals it seldom grows large, at any time."""

    gain: float
    error: float
    evidence: float


class Ranking:
    """`names` holds the strategies that can be compared, the best first."""

    def __init__(self, table: Mapping[str, Column]) -> None:
        self.names: list[str] = []
        self.by_task = False
        self._rates: list[float]
        self._covariance: list[list[float]]
        self._runs: list[float]
        columns = {name: table[name] for name in sorted(table) if table[name].runs >= FEWEST_RUNS}
        if len(columns) > 1:
            self._fit(columns)

    def interval(self, name: str) -> tuple[float, float, float]:
        """Its success if it had been given the same tasks as all the others, and a 95% interval around that."""
        at = self._places[name]
        rate, margin = self._rates[at], _Z_95 * sqrt(self._covariance[at][at] + self._level_variance)
        low, rate, high = (min(1.0, max(0.0, bound)) for bound in (rate - margin, rate, rate + margin))
        return rate, low, high

    def shown_gain(self, name: str, over: str) -> float:
        """The difference of two rates as `interval` gives them, which is what advice quotes."""
        return self.interval(name)[0] - self.interval(over)[0]

    def gain(self, name: str, over: str) -> Gain:
        """The test is Robbins' normal mixture, which stays valid when it is looked at again and again."""
        one, other, covariance = self._places[name], self._places[over], self._covariance
        gain = self._rates[one] - self._rates[other]
        variance = max(1e-12, covariance[one][one] + covariance[other][other] - 2 * covariance[one][other])
        # A few runs against many are skewed: one rare failure must not pass for a trend.
        sure_gain = max(0.0, gain - 1.5 * abs(1 / self._runs[one] - 1 / self._runs[other]))
        ratio = _LIKELY_GAIN**2 / variance
        log_evidence = (sure_gain**2 / variance * ratio / (1 + ratio) - log1p(ratio)) / 2
        return Gain(gain, sqrt(variance), exp(min(log_evidence, 100.0)))

    def _fit(self, columns: dict[str, Column]) -> None:
        runs, successes = _by_task(list(columns.values()))
        if tasks_repeat := _tasks_repeat(runs):
            self.by_task = bool(runs[1:].sum() > runs[0].sum())
            shared = (runs > 0).sum(axis=1) > 1
            runs, successes = runs[shared], successes[shared]
            if not runs.all(axis=1).any():
                linked = _largest_linked_group(runs, np.array([column.weight for column in columns.values()]))
                columns = dict(compress(columns.items(), linked))
                has_runs = runs[:, linked].any(axis=1)
                runs, successes = runs[has_runs][:, linked], successes[has_runs][:, linked]
            if len(columns) < 2:
                return
        totals = [column.weight for column in columns.values()]
        total = sum(totals)
        level = sum(column.successes for column in columns.values()) / total
        if tasks_repeat:
            effects, covariance = _effects(runs, successes, np.array(totals) / total)
            self._rates, self._covariance = (level + effects).tolist(), covariance.tolist()
            self._runs = runs.sum(axis=0).tolist()
        else:
            # All runs count as one task's, for which the model has a closed form.
            noise = float(_noise(level, total, total))
            self._rates, self._runs = [column.success_rate for column in columns.values()], totals
            self._covariance = [
                [noise * ((one == other) / own - 1 / total) for other in range(len(totals))]
                for one, own in enumerate(totals)
            ]
        self._level_variance = max(0.0, level * (1 - level)) / total
        self._places = {name: at for at, name in enumerate(columns)}
        # Rounded, so that equals keep the order of their names on every machine.
        self.names = sorted(columns, key=lambda name: -round(self._rates[self._places[name]], 9))


def _by_task(columns: list[Column]) -> tuple[Matrix, Matrix]:
    """Runs and successes, with a row for each task and a column for each strategy."""
    counts = np.zeros((len(columns), max(len(column.counts) for column in columns)))
    for at, column in enumerate(columns):
        counts[at, : len(column.counts)] = column.counts
    return (counts[:, ::2] + counts[:, 1::2]).T, counts[:, 1::2].T


def _tasks_repeat(runs: Matrix) -> bool:
    if len(runs) < 2:
        return False
    named, totals = runs[1:], runs.sum(axis=0).tolist()
    # Products, since numpy is slow to sum along short rows.
    ones = np.ones(len(totals))
    shared, repeated = (((named > 0) @ ones > 1) @ named).tolist(), ((named @ ones > 1) @ named).tolist()
    return any(
        on_shared > _SHARED_SHARE * total or on_repeated > _REPEATED_SHARE * total
        for on_shared, on_repeated, total in zip(shared, repeated, totals, strict=True)
    )


def _largest_linked_group(runs: Matrix, totals: Matrix) -> NDArray[np.bool_]:
    """Strategies are linked by a task that they share, or through other strategies."""
    reach = (runs.T @ runs > 0) | np.eye(len(totals), dtype=bool)
    while not reach.all() and (wider := reach @ reach).sum() > reach.sum():
        reach = wider
    group: NDArray[np.bool_] = reach[np.argmax((reach @ totals) * (reach.sum(axis=1) > 1))]
    return group


def _noise(rate: Any, runs: Any, all_runs: float) -> Any:
    """Of a task, or of each. The last term keeps a short run of equal outcomes from passing for certainty."""
    return rate * (1 - rate) * runs / np.maximum(runs - 1, runs / 2) + 1 / all_runs


def _effects(runs: Matrix, successes: Matrix, shares: Matrix) -> tuple[Matrix, Matrix]:
    """Each strategy's effect, relative to their mean weighted by `shares`, and the covariance of these."""
    task_runs = runs.sum(axis=1)
    task_rates = successes.sum(axis=1) / task_runs
    mix = runs / task_runs[:, None]
    information = np.diag(runs.sum(axis=0)) - runs.T @ mix
    noise = _noise(task_rates, task_runs, task_runs.sum())
    spread = np.diag(noise @ runs) - (runs.T * noise) @ mix
    # Effects are only known up to a constant. Adding one to the matrix picks a solution, and the shares recentre it.
    solver = np.linalg.inv(information + information.trace() / len(shares) ** 2)
    solver -= shares @ solver
    return solver @ (successes.sum(axis=0) - task_rates @ runs), solver @ spread @ solver.T
