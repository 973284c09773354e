"""What a run's value is expected to be, given its task."""

from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from strop_processors.task_search import find

Floats = NDArray[np.float64]
# Hashes of the tasks' names, with 0 for no task.
TaskKeys = NDArray[np.unsignedinteger[Any]]

TASKS = 10_000
# Older runs fade once a task, or the agent, has this many, so that the means follow drift.
_TASK_MEMORY, _AGENT_MEMORY = 64.0, 3_000.0
_PRIOR = 0.5


class TaskMeans(Struct):
    """Learns a block of runs at a time. It knows at least the last TASKS tasks used.

    With g the agent's mean, a task with n runs that sum to s has the effect d = (s - n g) / (n + 1). The prediction is
    g + b d, where b in [0, 1] is the slope of past values on their effects: near 0 if tasks tell nothing.

    >>> model, easy_and_hard = TaskMeans(), np.array([1, 2], np.uint32)
    >>> for _ in range(20):
    ...     model.learn(easy_and_hard, np.array([1.0, 0.0]))
    >>> model.predict(np.array([1, 2, 3], np.uint32)).round(2).tolist()
    [0.98, 0.02, 0.5]
    """

    mean: float = 0.5
    # What the first `mean` is worth, in runs; later, the runs that it rests on.
    runs: float = 2.0
    covariance: float = _PRIOR
    variance: float = _PRIOR
    blocks: int = 0
    # Sorted, and never empty: the entry of no task stays at zero.
    keys: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(1, np.uint32))
    # For each key: its runs, their sum, and the block that last had it.
    tallies: Floats = field(default_factory=lambda: np.zeros((3, 1)))

    def predict(self, tasks: TaskKeys) -> Floats:
        slope = min(1.0, max(0.0, self.covariance / self.variance))
        return self.mean + slope * self._effects(self._positions(tasks))

    def learn(self, tasks: TaskKeys, values: Floats) -> None:
        if not len(tasks):
            return
        at, surprises = self._positions(tasks), values - self.mean
        effects = self._effects(at)
        self.covariance += float((effects * surprises).sum())
        self.variance += float((effects * effects).sum())
        self.runs += len(tasks)
        self.mean += float(surprises.sum()) / self.runs
        if (kept := _AGENT_MEMORY / self.runs) < 1.0:
            self.runs = _AGENT_MEMORY
            self.covariance = _PRIOR + kept * (self.covariance - _PRIOR)
            self.variance = _PRIOR + kept * (self.variance - _PRIOR)
        if len(new := tasks[(at == 0) & (tasks != 0)]):
            self._add(np.unique(new.astype(np.uint32)))
            at = self._positions(tasks)
        self._tally(at, values)

    def _positions(self, tasks: TaskKeys) -> NDArray[np.intp]:
        """0 for a task that is not known."""
        rows, is_known = find(self.keys, tasks.astype(np.uint32))
        return rows * is_known

    def _effects(self, at: NDArray[np.intp]) -> Floats:
        counts = self.tallies[0, at]
        effects: Floats = (self.tallies[1, at] - counts * self.mean) / (counts + 1.0)
        return effects

    def _add(self, new: NDArray[np.uint32]) -> None:
        new = new[new != 0]
        at = self.keys.searchsorted(new)
        self.keys, self.tallies = np.insert(self.keys, at, new), np.insert(self.tallies, at, 0.0, axis=1)

    def _tally(self, at: NDArray[np.intp], values: Floats) -> None:
        self.blocks += 1
        counts, totals, last_used = self.tallies
        np.add.at(counts, at, 1.0)
        np.add.at(totals, at, values)
        kept = np.minimum(1.0, _TASK_MEMORY / counts[at])
        counts[at] *= kept
        totals[at] *= kept
        last_used[at] = self.blocks
        self.tallies[:, 0] = 0.0, 0.0, np.inf
        if len(self.keys) > TASKS + TASKS // 2:
            recent = np.sort(np.argsort(-last_used, kind="stable")[: TASKS + 1])
            self.keys, self.tallies = self.keys[recent], self.tallies[:, recent]
