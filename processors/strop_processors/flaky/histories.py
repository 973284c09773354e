"""All of an agent's histories, within a bound."""

from collections.abc import Iterator

from strop_processors.flaky.history import FLAKY, History
from strop_schemas.run import Run

MOST_HISTORIES = 200_000

# A run's strategy, or the strategies in all of its slots.
Setup = str | tuple[str | None, ...] | None


def setup_of(run: Run) -> Setup:
    if run.other_slots is None:
        return run.strategy
    return (run.strategy, *sorted(f"{other.slot}={other.strategy}" for other in run.other_slots))


def strategy_of(setup: Setup) -> str | None:
    return setup[0] if isinstance(setup, tuple) else setup


class Histories:
    """By setup, then by task. Setups are kept apart because a task that fails under only one of them is not flaky."""

    __slots__ = ("by_setup", "count")

    def __init__(self) -> None:
        self.by_setup: dict[Setup, dict[str, History]] = {}
        self.count = 0

    def __iter__(self) -> Iterator[tuple[Setup, str, History]]:
        return ((setup, task, history) for setup, tasks in self.by_setup.items() for task, history in tasks.items())

    def get(self, setup: Setup, task: str) -> History | None:
        tasks = self.by_setup.get(setup)
        return tasks.get(task) if tasks else None

    def of_task(self, task: str) -> list[tuple[Setup, History]]:
        return [(setup, tasks[task]) for setup, tasks in self.by_setup.items() if task in tasks]

    def add(self, setup: Setup, task: str) -> History:
        tasks = self.by_setup.get(setup)
        if tasks is None:
            self.by_setup[setup] = tasks = {}
        tasks[task] = history = History.empty()
        self.count += 1
        return history

    def is_full(self) -> bool:
        return self.count >= MOST_HISTORIES

    def evict(self) -> list[tuple[Setup, str, History]]:
        """Drop half, and return those that had a row. The oldest go first within each rank of `_worth`."""
        worths = [_worth(history) for _, _, history in self]
        excess, quotas = len(worths) - MOST_HISTORIES // 2, []
        for worth in range(4):
            quotas.append(min(excess, worths.count(worth)))
            excess -= quotas[-1]
        kept: dict[Setup, dict[str, History]] = {}
        unlisted = []
        for worth, (setup, task, history) in zip(worths, self, strict=True):
            if not quotas[worth]:
                kept.setdefault(setup, {})[task] = history
                continue
            quotas[worth] -= 1
            if history.listed:
                unlisted.append((setup, task, history))
        self.by_setup, self.count = kept, MOST_HISTORIES // 2
        return unlisted


def _worth(history: History) -> int:
    """0 for a task that ran once, 1 for one that repeats, 2 for one with a row, 3 for a flaky one."""
    if history.listed:
        return 3 if history.verdict == FLAKY else 2
    return len(history.outcomes) > 1
