"""Which tasks differ between two sides, revisions or strategies, by more than reruns of one side differ."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from math import exp, lgamma, sqrt
from typing import NamedTuple

# Benjamini and Hochberg's bound on the expected share of named tasks that changed by chance.
FALSE_DISCOVERY_RATE = 0.1

# A task's runs and failures before, then after.
Table = tuple[int, int, int, int]


class Comparison(NamedTuple):
    """Only tasks that ran on both sides count, and each counts once however often it ran."""

    tasks: int
    fixed: list[str]
    regressed: list[str]
    # Tasks whose pass rate differs, but by no more than chance explains.
    within_noise: int
    # How often two runs of one task on one side disagree; None without reruns.
    noise: float | None
    success_before: float | None
    success_after: float | None
    # The gain over all tasks together, in standard deviations (Cochran, Mantel and Haenszel).
    z: float


def compare(tables: Mapping[str, Table]) -> Comparison:
    """Without reruns nothing is known of noise, and every change counts.

    >>> compare({"a": (1, 1, 1, 0), "b": (1, 0, 1, 0)}).fixed
    ['a']
    >>> compare({"a": (1, 1, 1, 0), "b": (2, 1, 2, 1)}).fixed
    []
    """
    counts = Counter(tables.values())
    noise = _noise(counts)
    before = after = gain = variance = 0.0
    tasks_by_chance: dict[float, int] = {}
    differing = []
    for (table, count), terms in zip(counts.items(), map(_terms, counts), strict=True):
        success_before, success_after, its_gain, its_variance, chance, switch = terms
        before += count * success_before
        after += count * success_after
        gain += count * its_gain
        variance += count * its_variance
        if its_gain:
            if switch is not None:
                chance = min(chance, (noise or 0) * switch)
            tasks_by_chance[chance] = tasks_by_chance.get(chance, 0) + count
            differing.append((table, chance, its_gain))
    ranked, bar = 0, -1.0
    for chance in sorted(tasks_by_chance):
        ranked += tasks_by_chance[chance]
        if chance * len(tables) <= FALSE_DISCOVERY_RATE * ranked:
            bar = chance
    real = {table: its_gain for table, chance, its_gain in differing if chance <= bar}
    changed = [(task, real[table]) for task, table in tables.items() if table in real] if real else []
    return Comparison(
        tasks=len(tables),
        fixed=sorted(task for task, gain in changed if gain > 0),
        regressed=sorted(task for task, gain in changed if gain < 0),
        within_noise=ranked - len(changed),
        noise=noise,
        success_before=before / len(tables) if tables else None,
        success_after=after / len(tables) if tables else None,
        z=gain / sqrt(variance) if variance else 0.0,
    )


def has_switched(table: Table) -> bool:
    """Whether every run failed on one side, and every run passed on the other."""
    terms = _terms(table)
    return terms.switch is not None and terms.gain != 0


def _noise(counts: Counter[Table]) -> float | None:
    sides: dict[tuple[int, int], int] = {}
    for table, count in counts.items():
        for side in table[:2], table[2:]:
            sides[side] = sides.get(side, 0) + count
    rerun = [(runs, failed, count) for (runs, failed), count in sides.items() if runs > 1]
    if not rerun:
        return None
    disagreement = sum(count * 2 * failed * (runs - failed) / (runs * (runs - 1)) for runs, failed, count in rerun)
    # Where only failures are retried, the reruns are no fair sample: a pass at the first attempt counts as agreement.
    only_retries = all(failed for _, failed, _ in rerun) and (1, 1) not in sides
    return disagreement / (sum(sides.values()) if only_retries else sum(count for _, _, count in rerun))


class _Terms(NamedTuple):
    """What one table adds to a comparison."""

    success_before: float
    success_after: float
    gain: float
    variance: float
    # The two-sided chance of so large a difference in a task that did not change.
    fisher: float
    # If all runs failed on one side and passed on the other: times the noise, another estimate of that chance.
    switch: float | None


@lru_cache(maxsize=8192)
def _terms(table: Table) -> _Terms:
    """Fisher's exact test cannot convict on a few runs, but only a noisy task fails a runs and then passes b by chance.

    If noisy tasks fail at rates spread evenly over [0, 1], their share is 3 x noise, and each does so with the chance
    B(a + 1, b + 1) in either direction.
    """
    runs_before, failures_before, runs_after, failures_after = table
    runs, failures = runs_before + runs_after, failures_before + failures_after
    gain = (failures_before * runs_after - failures_after * runs_before) / runs
    variance = runs_before * runs_after * failures * (runs - failures) / (runs * runs * (runs - 1))
    fisher = _fisher(*table) if gain > 0 else _fisher(*table[2:], *table[:2]) if gain else 1.0
    switch = None
    if failures_before in (0, runs_before) and failures_after in (0, runs_after):
        switch = 6 * exp(-_log_choose(runs, runs_before)) / (runs + 1)
    return _Terms(1 - failures_before / runs_before, 1 - failures_after / runs_after, gain, variance, fisher, switch)


def _fisher(worse_runs: int, worse: int, better_runs: int, better: int) -> float:
    """Twice the hypergeometric tail, summed outwards from the failures seen until the terms vanish."""
    term = exp(
        _log_choose(worse_runs, worse)
        + _log_choose(better_runs, better)
        - _log_choose(worse_runs + better_runs, worse + better)
    )
    tail = 0.0
    while term > tail * 1e-12:
        tail += term
        term *= (worse_runs - worse) * better / ((worse + 1) * (better_runs - better + 1))
        worse, better = worse + 1, better - 1
    return min(1.0, 2 * tail)


def _log_choose(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)
