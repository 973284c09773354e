"""An agent's latest outcomes, from which a new experiment or guard learns which tasks are hard."""

import numpy as np
from msgspec import Struct, field

from strop_processors.outcomes.task_means import TaskMeans
from strop_processors.runs import Runs

RUNS = 30_000
_TASK_BYTES = 4
_FIRST_BLOCK, _BLOCK_GROWTH = 20, 0.25


class History(Struct):
    """Packed, so that a run costs next to nothing while no experiment is live."""

    tasks: bytearray = field(default_factory=bytearray)
    successes: bytearray = field(default_factory=bytearray)

    def add(self, runs: Runs) -> None:
        self.tasks += runs.keys("task").astype("<u4").tobytes()
        self.successes += runs.success.tobytes()
        if (forgotten := (len(self.successes) // RUNS - 1) * RUNS) > 0:
            del self.tasks[: forgotten * _TASK_BYTES], self.successes[:forgotten]

    def model(self) -> TaskMeans:
        tasks = np.frombuffer(self.tasks[-RUNS * _TASK_BYTES :], "<u4")
        successes = np.frombuffer(self.successes[-RUNS:], np.uint8).astype(float)
        model, start = TaskMeans(), 0
        while start < len(tasks):
            block = slice(start, start := start + min(1_000, max(_FIRST_BLOCK, int(start * _BLOCK_GROWTH))))
            model.learn(tasks[block], successes[block])
        return model
