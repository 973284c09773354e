"""How two sides, revisions or strategies, differ on the tasks that ran on both, and whether chance explains it."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from math import erfc, exp, lgamma, sqrt
from typing import NamedTuple

import numpy as np
from msgspec import Struct

# Benjamini and Hochberg's bound on the expected share of named tasks that changed by chance.
FALSE_DISCOVERY_RATE = 0.1
# Two-sided.
SIGNIFICANCE = 0.05
# One-sided, 95%.
_BOUND_DEVIATIONS = 1.645
# With more possible results than this over all tasks, the normal approximation is good.
_MOST_EXACT_RESULTS = 400
_EXACT_STEPS = 24
_FEW_TABLES = 20

# A task's runs and failures before, then after.
Table = tuple[int, int, int, int]
# Each distinct table, with the number of tasks that have it.
Counts = tuple[tuple[Table, int], ...]


class Comparison(NamedTuple):
    """Only tasks that ran on both sides count, and each counts once however often it ran."""

    tasks: int
    # Tasks whose pass rate rose and fell at all. The next two are those that did so beyond the noise.
    better: int
    worse: int
    fixed: list[str]
    regressed: list[str]
    # Tasks whose pass rate differs, but by no more than the noise explains.
    within_noise: int
    # How often two runs of one task on one side disagree; None unless most were rerun.
    noise: float | None
    success_before: float | None
    success_after: float | None
    # The change in success in standard deviations, and the two-sided chance of as large a one if nothing changed.
    z: float
    p_value: float
    # With 95% confidence, success moved no further than this.
    largest_change: float
    # The sums of the rises and of the falls in the tasks' pass rates.
    gained: float
    lost: float


def compare(tables: Mapping[str, Table]) -> Comparison:
    """The test shuffles each task's runs between the sides, so it needs no reruns. With one run a side it is McNemar's.

    >>> compare({task: (1, 0, 1, 1) for task in "abcdef"}).p_value
    0.03125
    """
    counted = tuple(Counter(tables.values()).items()) if tables else ()
    comparison, real = (_compare_few if len(counted) <= _FEW_TABLES else _compare_counts)(counted)
    if not real:
        return comparison
    changed = sorted((task, gain_of(table)) for task, table in tables.items() if table in real)
    return comparison._replace(
        fixed=[task for task, gain in changed if gain > 0],
        regressed=[task for task, gain in changed if gain < 0],
        within_noise=comparison.within_noise - len(changed),
    )


def _compare_counts(counted: Counts) -> tuple[Comparison, set[Table]]:
    """As if all changes were noise; and the tables of those that are not."""
    terms = [_terms(table) for table, _ in counted]
    gained = lost = variance = steps = before = after = disagreement = 0.0
    tasks = better = worse = rerun_sides = results = 0
    for it, (_, count) in zip(terms, counted, strict=True):
        tasks += count
        if it.gain > 0:
            better, gained = better + count, gained + count * it.gain
        elif it.gain < 0:
            worse, lost = worse + count, lost - count * it.gain
        variance += count * it.variance
        steps += count * it.step_squared
        before += count * it.success_before
        after += count * (it.success_before + it.gain)
        rerun_sides += count * it.rerun_sides
        disagreement += count * it.disagreement
        results += count * it.results
    z = (gained - lost) / sqrt(variance) if variance else 0.0
    # As if two more tasks had changed, so that a few tasks which all agree prove little.
    padding = 2 * steps / max(1, tasks)
    # A few reruns, or retries of failures alone, are no fair sample.
    noise = disagreement / rerun_sides if rerun_sides >= max(1, tasks) else None
    exact = _exact_p_value(counted) if 0 < results <= _MOST_EXACT_RESULTS else None
    comparison = Comparison(
        tasks=tasks,
        better=better,
        worse=worse,
        fixed=[],
        regressed=[],
        within_noise=better + worse,
        noise=noise,
        success_before=before / tasks if tasks else None,
        success_after=after / tasks if tasks else None,
        z=z,
        p_value=round(exact or erfc(abs(z) / sqrt(2)), 12),
        largest_change=(abs(gained - lost) + _BOUND_DEVIATIONS * sqrt(variance + padding)) / tasks if tasks else 1.0,
        gained=gained,
        lost=lost,
    )
    return comparison, _beyond_noise(counted, terms, tasks, noise)


# Small comparisons are often alike.
_compare_few = lru_cache(maxsize=256)(_compare_counts)


def surely_broken(tables: Mapping[str, Table]) -> list[str]:
    """Tasks whose own runs show a fall. If nothing changed, the chance that there is one is half of SIGNIFICANCE."""
    varied = {task: _terms(table) for task, table in tables.items() if _terms(table).variance}
    return sorted(task for task, it in varied.items() if it.gain < 0 and it.fisher * len(varied) <= SIGNIFICANCE)


def gain_of(table: Table) -> float:
    return (table[1] * table[2] - table[3] * table[0]) / (table[0] * table[2])


def has_switched(table: Table) -> bool:
    """Whether every run failed on one side, and every run passed on the other."""
    return abs(gain_of(table)) == 1


def _beyond_noise(counted: Counts, terms: list["_Terms"], tasks: int, noise: float | None) -> set[Table]:
    """Where nothing is known of noise, every outright switch counts."""
    chances = sorted(
        (min(it.fisher, (noise or 0) * it.switch) if abs(it.gain) == 1 else it.fisher, table, count)
        for it, (table, count) in zip(terms, counted, strict=True)
        # No other could pass the bar.
        if it.fisher <= 2 * FALSE_DISCOVERY_RATE or abs(it.gain) == 1
    )
    ranked, bar = 0, -1.0
    for chance, _, count in chances:
        ranked += count
        if chance * tasks <= FALSE_DISCOVERY_RATE * ranked:
            bar = chance
    return {table for chance, table, _ in chances if chance <= bar}


def _exact_p_value(counted: Counts) -> float:
    """Convolves the tasks' distributions of their gain, rounded to a grid."""
    varied = {table: count for table, count in counted if _terms(table).variance}
    step = max(abs(gain_of(_split(table, it))) for table in varied for it in _splits(table)) / _EXACT_STEPS
    chances, surplus = np.ones(1), 0
    for table, count in varied.items():
        results = [(round(gain_of(_split(table, it)) / step), _chance(_split(table, it))) for it in _splits(table)]
        lowest, highest = results[0][0], results[-1][0]
        surplus += count * (round(gain_of(table) / step) - lowest)
        for _ in range(count):
            wider = np.zeros(len(chances) + highest - lowest)
            for gain, chance in results:
                wider[gain - lowest : gain - lowest + len(chances)] += chance * chances
            chances = wider
    return min(1.0, 2 * float(min(chances[: surplus + 1].sum(), chances[surplus:].sum())))


def _splits(table: Table) -> range:
    """How many of the task's failures could have been on the first side."""
    failures = table[1] + table[3]
    return range(max(0, failures - table[2]), min(failures, table[0]) + 1)


def _split(table: Table, failures_before: int) -> Table:
    return table[0], failures_before, table[2], table[1] + table[3] - failures_before


def _chance(table: Table) -> float:
    """Of this split of the failures, if the sides do not differ."""
    everything = _log_choose(table[0] + table[2], table[1] + table[3])
    return exp(_log_choose(*table[:2]) + _log_choose(*table[2:]) - everything)


class _Terms(Struct, frozen=True, gc=False):
    """What one table adds to a comparison."""

    success_before: float
    gain: float
    variance: float
    # Of how much one run moves the gain.
    step_squared: float
    # On how many sides it ran more than once, and the sum over those of the chance that two runs disagree.
    rerun_sides: int
    disagreement: float
    # The gains that shuffling could give it, if more than one.
    results: int
    # The two-sided chance of so large a difference in a task that did not change.
    fisher: float
    # For a task that switched outright: times the noise, another estimate of that chance.
    switch: float


# Between two reports few of a fleet's tables change. All of them must fit, since they are asked for in turn.
@lru_cache(maxsize=2**16)
def _terms(table: Table) -> _Terms:
    """Fisher's exact test cannot convict on a few runs, but only a noisy task fails a runs and then passes b by chance.

    If noisy tasks fail at rates spread evenly over [0, 1], their share is 3 x noise, and each does so with the chance
    B(a + 1, b + 1) in either direction.
    """
    runs_before, failures_before, runs_after, failures_after = table
    runs, failures, gain = runs_before + runs_after, failures_before + failures_after, gain_of(table)
    reruns = [(ran, failed) for ran, failed in (table[:2], table[2:]) if ran > 1]
    return _Terms(
        success_before=1 - failures_before / runs_before,
        gain=gain,
        variance=failures * (runs - failures) / (runs_before * runs_after * (runs - 1)),
        step_squared=((1 / runs_before + 1 / runs_after) / 2) ** 2,
        rerun_sides=len(reruns),
        disagreement=sum(2 * failed * (ran - failed) / (ran * (ran - 1)) for ran, failed in reruns),
        results=len(_splits(table)) if 0 < failures < runs else 0,
        fisher=_fisher(*table) if gain > 0 else _fisher(*table[2:], *table[:2]) if gain else 1.0,
        switch=6 * exp(-_log_choose(runs, runs_before)) / (runs + 1),
    )


def _fisher(worse_runs: int, worse: int, better_runs: int, better: int) -> float:
    """Twice the hypergeometric tail, summed outwards from the failures seen until the terms vanish."""
    term = _chance((worse_runs, worse, better_runs, better))
    tail = 0.0
    while term > tail * 1e-12:
        tail += term
        term *= (worse_runs - worse) * better / ((worse + 1) * (better_runs - better + 1))
        worse, better = worse + 1, better - 1
    return min(1.0, 2 * tail)


def _log_choose(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)
