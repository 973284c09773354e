"""A bounded count and sum for each task."""

# A name, or a hash of one.
TaskKey = str | int

TASKS = 10_000
# Past this many runs a task's count and sum are halved, so that its estimate follows drift.
TASK_MEMORY = 64.0


class TaskTable(dict[TaskKey, list[float]]):
    """`table[task]` is its `[count, sum]`. Knows at least the last TASKS tasks used, and at most twice as many."""

    __slots__ = ("older",)

    def __init__(self) -> None:
        self.older: dict[TaskKey, list[float]] = {}

    def __missing__(self, task: TaskKey) -> list[float]:
        entry = self.older.pop(task, None) or [0.0, 0.0]
        if len(self) == TASKS:
            self.older = dict(self)
            self.clear()
        self[task] = entry
        return entry

    def footprint(self) -> int:
        return 260 * (len(self) + len(self.older))
