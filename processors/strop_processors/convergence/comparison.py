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
    success_before: float
    success_after: float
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
    chances = {table: _chance(table, noise or 0.0) for table in counts if _gain(table)}
    ranked, bar = 0, -1.0
    for table in sorted(chances, key=chances.__getitem__):
        ranked += counts[table]
        if chances[table] <= FALSE_DISCOVERY_RATE * ranked / len(tables):
            bar = chances[table]
    real = {table: _gain(table) for table, chance in chances.items() if chance <= bar}
    changed = [(task, real[table]) for task, table in tables.items() if table in real] if real else []
    ordered, tasks = sorted(counts.items()), max(1, len(tables))
    return Comparison(
        tasks=len(tables),
        fixed=sorted(task for task, gain in changed if gain > 0),
        regressed=sorted(task for task, gain in changed if gain < 0),
        within_noise=ranked - len(changed),
        noise=noise,
        success_before=sum(count * (1 - table[1] / table[0]) for table, count in ordered) / tasks,
        success_after=sum(count * (1 - table[3] / table[2]) for table, count in ordered) / tasks,
        z=_overall_z(ordered),
    )


def _gain(table: Table) -> int:
    """Has the sign of the change in pass rate."""
    runs_before, failures_before, runs_after, failures_after = table
    return failures_before * runs_after - failures_after * runs_before


def _noise(counts: Counter[Table]) -> float | None:
    sides = sorted((table[at], table[at + 1], count) for table, count in counts.items() for at in (0, 2))
    rerun = [side for side in sides if side[0] > 1]
    if not rerun:
        return None
    disagreement = sum(count * 2 * failed * (runs - failed) / (runs * (runs - 1)) for runs, failed, count in rerun)
    # Where only failures are retried, the reruns are no fair sample: a pass at the first attempt counts as agreement.
    only_retries = all(failed for _, failed, _ in rerun) and not any(runs == failed == 1 for runs, failed, _ in sides)
    return disagreement / sum(count for _, _, count in (sides if only_retries else rerun))


def _chance(table: Table, noise: float) -> float:
    """The two-sided probability of such a difference in a task that did not change.

    Fisher's exact test cannot convict on a few runs. But to fail a runs and then pass b, a task must be noisy, and
    with failure rate p, E[p^a (1-p)^b] <= E[p(1-p)] max p^(a-1) (1-p)^(b-1), where E[p(1-p)] is half the noise.
    """
    runs_before, failures_before, runs_after, failures_after = table
    exact = _fisher(table)
    if failures_before not in (0, runs_before) or failures_after not in (0, runs_after):
        return exact
    a, b = runs_before - 1, runs_after - 1
    likeliest: float = (a / (a + b)) ** a * (b / (a + b)) ** b if a + b else 1.0
    return min(exact, noise * likeliest)


@lru_cache(maxsize=4096)
def _fisher(table: Table) -> float:
    """Twice the hypergeometric tail, summed outwards from what was seen until the terms vanish."""
    worse_runs, worse, better_runs, better = table if _gain(table) > 0 else (*table[2:], *table[:2])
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


def _overall_z(counts: list[tuple[Table, int]]) -> float:
    gain = variance = 0.0
    for table, count in counts:
        runs, failures = table[0] + table[2], table[1] + table[3]
        gain += count * _gain(table) / runs
        variance += count * table[0] * table[2] * failures * (runs - failures) / (runs * runs * (runs - 1))
    return gain / sqrt(variance) if variance else 0.0
