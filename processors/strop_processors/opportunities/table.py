"""Outcomes by strategy and task. Counts, unlike a running model, do not depend on the order of the runs."""

from array import array

import numpy as np
from numpy.typing import NDArray
from river import stats

# Once a strategy has this much weight in a table, its counts are halved, so that old runs fade.
FADE_RUNS = 8_192


class Column:
    """One strategy's runs. `counts[row]` are a task's failures, and `counts[row + 1]` its successes."""

    __slots__ = ("counts", "runs", "success")

    def __init__(self) -> None:
        self.runs = 0
        self.success = stats.Mean()
        self.counts = array("f")

    def add(self, row: int | None, success: bool) -> None:
        self.runs += 1
        self.success.update(success)
        if row is not None:
            try:
                self.counts[row + success] += 1
            except IndexError:
                self.counts.frombytes(bytes(self.counts.itemsize * (row + 2 - len(self.counts))))
                self.counts[row + success] = 1

    def relabel(self, row: int | None, success: bool) -> None:
        """One of the runs was counted with the opposite outcome."""
        weight = self.success.n
        self._set_success(min(1.0, max(0.0, self.success.get() + (1 if success else -1) / weight)), weight)
        if row is not None and row < len(self.counts):
            moved = min(1.0, self.counts[row + (not success)])
            self.counts[row + (not success)] -= moved
            self.counts[row + success] += moved

    def fade(self) -> None:
        if self.success.n >= FADE_RUNS:
            self._set_success(self.success.get(), self.success.n / 2)
            self.counts = array("f", (self.by_task() / 2).tobytes())

    def keep(self, tasks: NDArray[np.intp]) -> None:
        """Keep only the tasks with these numbers, which rise."""
        counts = self.by_task()
        self.counts = array("f", counts[tasks[tasks < len(counts)]].tobytes())

    def by_task(self) -> NDArray[np.float32]:
        return np.array(self.counts, np.float32).reshape(-1, 2)

    def _set_success(self, rate: float, weight: float) -> None:
        self.success = stats.Mean()
        self.success.update(rate, weight)


class StrategyColumn(Column):
    """A strategy's runs in all contexts together."""

    __slots__ = ("benched_until", "cost_usd", "duration_ms", "last_run")

    def __init__(self) -> None:
        super().__init__()
        self.duration_ms, self.cost_usd = stats.Mean(), stats.Mean()
        self.last_run = 0
        # After an experiment or a rollback, it is not put forward again before it has this many runs.
        self.benched_until = 0


Table = dict[str, Column]
