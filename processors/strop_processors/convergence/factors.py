"""Main effects and interaction on success, where strategies cross two factors such as model and format."""

from collections.abc import Mapping
from itertools import product
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

# A level of each factor.
Cell = tuple[str, str]
# For each cell, each task's runs and failures.
Results = Mapping[Cell, Mapping[str, tuple[int, int]]]
_Contrast = dict[Cell, float]
_ERROR_RATE = 0.05


class Effect(NamedTuple):
    """A difference in success rate. All the intervals of one analysis hold together with 95% confidence."""

    # The factor's name, or "interaction".
    term: str
    contrast: str
    effect: float
    low: float
    high: float
    clear: bool


class Crossing(NamedTuple):
    # Tasks that ran in every cell, within which cells are compared; 0 if too few did, and runs are pooled instead.
    paired_tasks: int
    success: dict[Cell, float]
    effects: list[Effect]


def cross(factors: tuple[str, str], results: Results) -> Crossing:
    """Each level is compared with the first of its factor, in alphabetical order. Every cell must have runs."""
    shared = sorted(set.intersection(*(set(tasks) for tasks in results.values())))
    if len(shared) < max(2, min(map(len, results.values())) / 2):
        shared = []
    contrasts = _contrasts(factors, *(sorted({cell[side] for cell in results}) for side in (0, 1)))
    deviations = NormalDist().inv_cdf(1 - _ERROR_RATE / 2 / len(contrasts))
    rates = {cell: [1 - tasks[task][1] / tasks[task][0] for task in shared] for cell, tasks in results.items()}
    totals = {cell: [sum(counts) for counts in zip(*tasks.values(), strict=True)] for cell, tasks in results.items()}
    effects = []
    for (term, name), contrast in contrasts.items():
        effect, error = _paired(contrast, rates) if shared else _pooled(contrast, totals)
        low, high = effect - deviations * error, effect + deviations * error
        effects.append(Effect(term, name, effect, low, high, clear=low > 0 or high < 0))
    success = {cell: (_paired({cell: 1}, rates) if shared else _pooled({cell: 1}, totals))[0] for cell in results}
    return Crossing(len(shared), success, effects)


def _contrasts(factors: tuple[str, str], rows: list[str], columns: list[str]) -> dict[tuple[str, str], _Contrast]:
    top, left = rows[0], columns[0]
    contrasts: dict[tuple[str, str], _Contrast] = {}
    for row in rows[1:]:
        weights = product(((row, 1), (top, -1)), columns)
        contrasts[factors[0], f"{row} - {top}"] = {(it, column): sign / len(columns) for (it, sign), column in weights}
    for column in columns[1:]:
        weights = product(((column, 1), (left, -1)), rows)
        contrasts[factors[1], f"{column} - {left}"] = {(row, it): sign / len(rows) for (it, sign), row in weights}
    for row, column in product(rows[1:], columns[1:]):
        name = f"({column} - {left}) with {row}, less the same with {top}"
        contrasts["interaction", name] = {(row, column): 1, (row, left): -1, (top, column): -1, (top, left): 1}
    return contrasts


def _paired(contrast: _Contrast, rates: Mapping[Cell, list[float]]) -> tuple[float, float]:
    """The error is taken about zero, as a sign-flip test takes it, so that a few tasks that agree prove little."""
    weighted = ([weight * rate for rate in rates[cell]] for cell, weight in contrast.items())
    by_task = [sum(terms) for terms in zip(*weighted, strict=True)]
    return sum(by_task) / len(by_task), sqrt(sum(value * value for value in by_task)) / len(by_task)


def _pooled(contrast: _Contrast, totals: Mapping[Cell, list[int]]) -> tuple[float, float]:
    """The variance adds a pass and a failure to each cell (Agresti and Caffo)."""
    effect = variance = 0.0
    for cell, weight in contrast.items():
        runs, failures = totals[cell]
        smoothed = (failures + 1) / (runs + 2)
        effect += weight * (1 - failures / runs)
        variance += weight * weight * smoothed * (1 - smoothed) / (runs + 2)
    return effect, sqrt(variance)
