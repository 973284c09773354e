"""An agent's tasks, within a bound, and the rows that they are owed."""

from array import array
from collections.abc import Iterator
from sys import intern

import msgspec

from strop_processors.flaky.history import KINDS, Setup, TaskHistory
from strop_processors.flaky.task import Task
from strop_processors.learner import Report
from strop_processors.recent_runs import newest

MOST_HISTORIES = 200_000
MOST_NEWCOMERS = 100_000


class Tasks:
    __slots__ = ("by_name", "changed", "histories", "newcomers")

    def __init__(self) -> None:
        self.by_name: dict[str, Task] = {}
        # Tasks whose only run passed, with its setup, entry and duration. Where tasks never repeat, that is most.
        self.newcomers: dict[str, tuple[Setup, int, float | None]] = {}
        self.histories = 0
        self.changed: dict[tuple[str, Setup], TaskHistory | None] = {}

    def find(self, name: str) -> Task | None:
        """The task's record, which a newcomer is given now."""
        if (first := self.newcomers.pop(name, None)) is None:
            return self.by_name.get(name)
        setup, entry, duration_ms = first
        task = self.add(name, setup)
        task.history.runs.append(entry)
        task.history.passed_ms = duration_ms
        return task

    def welcome(self, name: str, setup: Setup, entry: int, duration_ms: float | None) -> None:
        if len(self.newcomers) == 2 * MOST_NEWCOMERS:
            self.newcomers = newest(self.newcomers, MOST_NEWCOMERS)
        self.newcomers[name] = setup, entry, duration_ms

    def add(self, name: str, setup: Setup) -> Task:
        """Give the task, known or not, a history under this setup. It must not be a newcomer."""
        if self.histories >= MOST_HISTORIES:
            self._evict()
        self.histories += 1
        # One copy of the name stays in the processor's cache; a copy for each task would not.
        setup = intern(setup) if isinstance(setup, str) else setup
        task = self.by_name.get(name)
        if task is None:
            self.by_name[name] = task = Task(name, TaskHistory(setup, array("Q")))
        elif dropped := task.add_history(setup):
            self._drop(name, dropped)
        return task

    def reports(self) -> Iterator[Report]:
        changed, self.changed = self.changed, {}
        for (name, setup), history in changed.items():
            row = history and {
                "task": name,
                "strategy": history.strategy,
                "other_slots": setup[1:] if isinstance(setup, tuple) else (),
                "verdict": history.verdict,
                "confidence": history.confidence,
                "kind": KINDS[history.kind],
            }
            yield Report("flaky_task", msgspec.json.encode([name, setup]).decode(), row or None)

    def _evict(self) -> None:
        """Drop half: the least worth keeping and, among equals, the oldest. A task in quarantine keeps its record."""
        for task in sorted(self.by_name.values(), key=Task.worth):
            if self.histories <= MOST_HISTORIES // 2:
                break
            if task.quarantined:
                for history in list(task.histories())[1:]:
                    self._drop(task.name, history)
                task.history.sibling = None
                continue
            del self.by_name[task.name]
            dropped: TaskHistory | None = task.history
            while dropped is not None:
                self._drop(task.name, dropped)
                dropped = dropped.sibling

    def _drop(self, name: str, history: TaskHistory) -> None:
        self.histories -= 1
        if history.listed:
            self.changed[name, history.setup] = None
