"""An agent's tasks, within a bound, and the rows that they are owed."""

from collections.abc import Iterator

import msgspec

from strop_processors.flaky.history import KINDS, History, Setup
from strop_processors.flaky.task import Task
from strop_processors.learner import Report

MOST_HISTORIES = 200_000


class Tasks:
    __slots__ = ("by_name", "changed", "histories")

    def __init__(self) -> None:
        self.by_name: dict[str, Task] = {}
        self.histories = 0
        self.changed: dict[tuple[str, Setup], History | None] = {}

    def add(self, name: str, setup: Setup) -> Task:
        """Give the task, known or not, a history under this setup."""
        if self.histories >= MOST_HISTORIES:
            self._evict()
        self.histories += 1
        task = self.by_name.get(name)
        if task is None:
            self.by_name[name] = task = Task.new(name, setup)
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
            for history in task.histories():
                self._drop(task.name, history)

    def _drop(self, name: str, history: History) -> None:
        self.histories -= 1
        if history.listed:
            self.changed[name, history.setup] = None
