"""Outcomes by strategy and task. Counts, unlike a running model, do not depend on the order of the runs."""

from array import array

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

# Once a strategy has this much weight in a table, its counts are halved, so that old runs fade.
FADE_RUNS = 8_192
# Counts are added for 16 tasks at a time.
_GROWTH = 32


class Column(Struct):
    """One strategy's runs. `counts[row]` are a task's failures, and `counts[row + 1]` its successes."""

    runs: int = 0
    # All but `runs` fade.
    weight: float = 0.0
    successes: float = 0.0
    timed: float = 0.0
    duration_ms: float = 0.0
    costed: float = 0.0
    cost_usd: float = 0.0
    counts: array = field(default_factory=lambda: array("f"))  # type: ignore[type-arg]

    @property
    def success_rate(self) -> float:
        return self.successes / self.weight

    def add(self, row: int | None, success: bool, duration_ms: float, cost_usd: float) -> None:
        """An amount that is not known is NaN."""
        self.runs += 1
        self.weight += 1.0
        self.successes += success
        if duration_ms >= 0:
            self.timed += 1.0
            self.duration_ms += duration_ms
        if cost_usd >= 0:
            self.costed += 1.0
            self.cost_usd += cost_usd
        if row is not None:
            if row >= len(self.counts):
                self.counts.frombytes(bytes(self.counts.itemsize * (row + _GROWTH - len(self.counts))))
            self.counts[row + success] += 1

    def relabel(self, row: int | None, success: bool) -> None:
        """One of the runs was counted with the opposite outcome."""
        self.successes = min(self.weight, max(0.0, self.successes + (1 if success else -1)))
        if row is not None and row < len(self.counts):
            moved = min(1.0, self.counts[row + (not success)])
            self.counts[row + (not success)] -= moved
            self.counts[row + success] += moved

    def fade(self) -> None:
        if self.weight >= FADE_RUNS:
            for name in ("weight", "successes", "timed", "duration_ms", "costed", "cost_usd"):
                setattr(self, name, getattr(self, name) / 2)
            self.counts = array("f", (self._by_task() / 2).tobytes())

    def keep(self, tasks: NDArray[np.intp]) -> None:
        """Keep only the tasks with these numbers, which rise."""
        counts = self._by_task()
        self.counts = array("f", counts[tasks[tasks < len(counts)]].tobytes())

    def _by_task(self) -> NDArray[np.float32]:
        return np.array(self.counts, np.float32).reshape(-1, 2)


class StrategyColumn(Column):
    """A strategy's runs in all contexts together."""

    last_run: int = 0
    # After an experiment or a rollback, it is not put forward again before it has this many runs.
    set_aside_until: int = 0


Table = dict[str, Column]


def runs_of(table: Table) -> int:
    return sum([column.runs for column in table.values()])
