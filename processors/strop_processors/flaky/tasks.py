"""An agent's tests, within a bound, and which of their rows have changed."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from strop_processors.flaky.history import KINDS, Setup, TaskHistory
from strop_processors.learner import Report
from strop_schemas import limits
from strop_schemas.rows.flaky import FlakyTaskRow

MOST_HISTORIES = 200_000


class Task(Struct, gc=False, array_like=True):
    # One for each setup, oldest first.
    histories: list[TaskHistory]
    # `flaky_detected` stands.
    flagged: bool = False


class Tasks:
    """An index over the saved tasks."""

    def __init__(self, by_name: dict[str, Task], quarantined: dict[str, datetime | None]) -> None:
        self.by_name, self._quarantined = by_name, quarantined
        self.histories = {(name, it.setup): it for name, task in by_name.items() for it in task.histories}
        self.changed: dict[tuple[str, Setup], None] = {}

    def add(self, name: str, setup: Setup) -> TaskHistory:
        if len(self.histories) >= MOST_HISTORIES:
            self._evict()
        task = self.by_name.get(name) or self.by_name.setdefault(name, Task([]))
        if len(task.histories) >= limits.STRATEGIES:
            self._drop(name, min(task.histories, key=lambda it: bool(it.excuses)))
        self.histories[name, setup] = history = TaskHistory(setup)
        task.histories.append(history)
        return history

    def reports(self) -> Iterator[Report]:
        changed, self.changed = self.changed, {}
        for name, setup in changed:
            (strategy, slots, job), it = setup, self.histories.get((name, setup))
            row = None
            if it and it.has_row:
                row = FlakyTaskRow(name, strategy, list(slots), job, it.verdict, it.confidence, KINDS[it.kind])
            yield Report(FlakyTaskRow.KIND, msgspec.json.encode([name, *setup]).decode(), row)

    def _evict(self) -> None:
        """Drop half: those least worth keeping and, among equals, the oldest. What is excused stays."""
        for name, task in sorted(self.by_name.items(), key=lambda it: _worth(it[1])):
            if len(self.histories) <= MOST_HISTORIES // 2:
                break
            for history in [it for it in task.histories if not it.excuses]:
                self._drop(name, history)
            if name not in self._quarantined:
                del self.by_name[name]

    def _drop(self, name: str, history: TaskHistory) -> None:
        self.by_name[name].histories.remove(history)
        del self.histories[name, history.setup]
        if history.has_row:
            self.changed[name, history.setup] = None


def _worth(task: Task) -> tuple[bool, bool, bool]:
    """Flaky tests are kept longest, then those that ran more than once, and of those the ones with a row."""
    histories = task.histories
    return task.flagged, sum(len(it.outcomes) for it in histories) > 1, any(it.has_row for it in histories)
