"""Predicts what each strategy gives in each context."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# A level of each key.
Cell = tuple[int, ...]

# Prior standard deviations, in units of one run's: of a strategy's or a level's effect, and of their interaction.
_MAIN_EFFECT, _INTERACTION = 3.0, 0.25
_LEAST_CELL_EFFECT = 0.08


class Tally(Struct, array_like=True, gc=False):
    """Runs weighted by the inverse of their draw's chance, so that a shift of traffic favours no strategy."""

    weight: float = 0.0
    squared_weight: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    def add(self, value: float, weight: float) -> None:
        self.weight += weight
        self.squared_weight += weight * weight
        self.total += weight * value
        self.squares += weight * value * value


class Prediction(NamedTuple):
    """A row for each cell and a column for each strategy."""

    mean: Floats
    # How many equally weighted runs would say as much.
    runs: Floats
    # Of the mean, and of a single run. For ratios, of their logarithms.
    variance: Floats
    run_variance: float


def predict(cells: Sequence[Cell], tallies: Sequence[Sequence[Tally]], as_ratios: bool = False) -> Prediction:
    """A regression on strategy and levels, towards which each cell's own mean is shrunk (empirical Bayes).

    The tallies are sufficient statistics, so this equals a model that learned run by run. With `as_ratios`, effects
    multiply, as they do on cost and duration.
    """
    sums = np.array([[(it.weight, it.squared_weight, it.total, it.squares) for it in row] for row in tallies])
    weight, squared_weight, total, squares = np.moveaxis(sums, 2, 0)
    seen = weight > 0
    if not seen.any():
        return Prediction(np.full(seen.shape, np.nan), np.zeros(seen.shape), np.full(seen.shape, np.inf), np.inf)
    weight = np.where(seen, weight, 1.0)
    runs = np.where(seen, weight**2 / np.where(seen, squared_weight, 1.0), 0.0)
    mean = total / weight
    spread = np.maximum(squares / weight - mean**2, 0.0)
    if as_ratios:
        # A strategy may be free.
        mean = np.maximum(mean, max(1e-4 * mean.max(), 1e-12))
        mean, spread = np.log(mean), spread / mean**2
    deviation = np.sqrt(max(np.average(spread, weights=runs), 0.01))
    centre = np.average(mean, weights=runs)
    standard = (mean - centre) / deviation
    trend = _regression(cells, standard, runs)
    excess = ((standard - trend) ** 2 * runs - 1)[seen].sum() / runs.sum()
    precision = runs + 1 / max(excess, _LEAST_CELL_EFFECT**2)
    estimate = centre + deviation * (trend + (standard - trend) * runs / precision)
    variance = deviation**2 * (1 / precision + (1 - runs / precision) ** 2 * _regression_variance(cells, runs))
    return Prediction(np.exp(estimate) if as_ratios else estimate, runs, variance, deviation**2)


def _regression_variance(cells: Sequence[Cell], runs: Floats) -> Floats:
    """What a cell borrows is only as sure as that strategy's runs in all cells, and in those that share a level."""
    variance: Floats = np.zeros(runs.shape) + 1 / (runs.sum(axis=0) + 1)
    if len(cells[0]) > 1:
        for levels in np.array(cells).T:
            variance += 1 / ((levels[:, None] == levels) @ runs + _INTERACTION**-2)
    return variance


def _regression(cells: Sequence[Cell], means: Floats, runs: Floats) -> Floats:
    from river.linear_model import BayesianLinearRegression

    model = BayesianLinearRegression()
    features = [[_features(cell, strategy) for strategy in range(runs.shape[1])] for cell in cells]
    for row, strategy in zip(*np.nonzero(runs), strict=True):
        # The mean of n runs counts as they all would.
        scale = float(np.sqrt(runs[row, strategy]))
        scaled = {name: scale * value for name, value in features[row][strategy].items()}
        model.learn_one(scaled, scale * float(means[row, strategy]))
    return np.array([[model.predict_one(it) for it in row] for row in features])


def _features(cell: Cell, strategy: int) -> dict[object, float]:
    features: dict[object, float] = {strategy: _MAIN_EFFECT}
    for key, level in enumerate(cell):
        features[key, level] = _MAIN_EFFECT
        # With one key the cell is the interaction.
        if len(cell) > 1:
            features[key, level, strategy] = _INTERACTION
    return features
