"""An agent's usual loss on each task, and the test of whether some runs differ from it."""

from math import log1p
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from strop_processors.regressions.measures import Floats
from strop_processors.task_search import Tasks, find

# Past twice as many tasks, only this many of the most frequent stay.
MOST_TASKS = 4_096
# A measure that has never varied is still taken to vary this much.
_LEAST_VARIANCE = 0.02**2


class Expectation(NamedTuple):
    """Of each of some runs."""

    losses: Floats
    # Of one run about its task's true mean.
    variances: Floats
    # Of the runs' summed loss, which includes the doubt about each task's mean.
    total_variance: float
    # The share of them whose task has never run.
    new_share: float


class Reference(Struct, frozen=True):
    """For each task, in order of its hash: the number of runs, and the sums of their losses and squared losses."""

    tasks: Tasks = field(default_factory=lambda: np.empty(0, np.uint32))
    runs: Floats = field(default_factory=lambda: np.empty(0))
    sums: Floats = field(default_factory=lambda: np.empty(0))
    squares: Floats = field(default_factory=lambda: np.empty(0))

    def plus(self, tasks: Tasks, losses: Floats) -> Self:
        if not len(tasks):
            return self
        if len(self.tasks) and (found := find(self.tasks, tasks))[1].all():
            merged, rows = self.tasks, np.concatenate((np.arange(len(self.tasks)), found[0]))
        else:
            merged, rows = np.unique(np.concatenate((self.tasks, tasks)), return_inverse=True)
        added = ((self.runs, np.ones(len(losses))), (self.sums, losses), (self.squares, losses * losses))
        columns: list[NDArray[Any]] = [merged, *(np.bincount(rows, np.concatenate(pair)) for pair in added)]
        if len(merged) > 2 * MOST_TASKS:
            kept = np.sort(np.argsort(-columns[1], kind="stable")[:MOST_TASKS])
            columns = [column[kept] for column in columns]
        return type(self)(*columns)

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.runs.sum())

    @property
    def variance(self) -> float:
        """As if one more run had been far off, so that a short spotless past does not pass for certainty."""
        runs = float(self.runs.sum())
        return max(_LEAST_VARIANCE, float(self.squares.sum()) / runs - self.mean**2 + 0.5 / runs)

    def means(self) -> tuple[Floats, float]:
        """What to expect of each task, and of a new one. A task that ran once is as good as new."""
        means = self.sums / self.runs
        usual = float(means.mean())
        return np.where(self.runs > 1, means, usual), usual

    def paired_excess(self, tasks: Tasks, losses: NDArray[np.float32]) -> float | None:
        """The mean excess of runs over their own task's earlier ones. None unless most have any."""
        rows, is_known = find(self.tasks, tasks)
        return float((losses - self.sums[rows] / self.runs[rows])[is_known].mean()) if is_known.mean() > 0.5 else None

    def expect(self, tasks: Tasks) -> Expectation:
        """Tasks' means are not shrunk towards the agent's: traffic that moves to the hardest would look like a fall."""
        distinct, of_run, counts = np.unique(tasks, return_inverse=True, return_counts=True)
        rows, is_known = find(self.tasks, distinct)
        runs, variance, (means, usual) = self.runs[rows], self.variance, self.means()
        new_share = float(counts[~is_known].sum() / len(tasks))
        is_known &= runs > 1
        own = (np.maximum(0.0, self.squares[rows] - self.sums[rows] ** 2 / runs) + variance) / runs
        between = (float(np.square(self.sums / self.runs - usual).sum()) + variance) / len(self.tasks)
        # The runs of a new task may all be alike, as when it is retried, so together they count for little.
        of_task = np.where(
            is_known, own * counts * (1 + counts / runs), np.maximum(variance * counts, between * counts**2)
        )
        total = float(of_task.sum() + counts[~is_known].sum() ** 2 * between / len(self.tasks))
        losses, variances = np.where(is_known, means[rows], usual), np.where(is_known, own, variance)
        return Expectation(losses[of_run], variances[of_run], total, new_share)


def evidence_of(excess: float, variance: float) -> float:
    """Minus the logarithm of the chance of a sum this far above its mean, by Bennett's inequality for terms up to 1.

    Unlike a z-test it allows for skew: four failures where 0.1 were expected are 12 standard errors, and not so rare.

    >>> round(evidence_of(3.9, 0.1), 1), round(evidence_of(120, 100), 1)
    (10.9, 53.5)
    """
    ratio = max(0.0, excess) / variance
    return variance * ((1 + ratio) * log1p(ratio) - ratio)
