"""What a run's outcome is expected to be, given its task."""

from msgspec import Struct

from strop_processors.outcomes.task_table import TASK_MEMORY, TASKS, TaskKey

_AGENT_MEMORY = 4_000.0


class TaskModel(Struct):
    """Predicts an outcome in [0, 1] from the earlier outcomes of the same task.

    With g the agent's mean, a task with n runs that sum to s has the effect d = (s - n g) / (n + 1). The prediction is
    g + b d, where b in [0, 1] is the slope of past outcomes on their effects: near 0 if tasks tell nothing.

    >>> model = TaskModel()
    >>> for _ in range(20):
    ...     _ = model.learn("easy", 1.0), model.learn("hard", 0.0)
    >>> [round(model.predict(task), 2) for task in ("easy", "hard", "new")]
    [0.98, 0.02, 0.5]
    """

    mean: float = 0.5
    runs: float = 2.0
    covariance: float = 0.5
    variance: float = 0.5
    # Each task's count and sum. Once `tasks` is full it becomes `older`, so the last TASKS used are always known.
    tasks: dict[TaskKey, list[float]] = {}
    older: dict[TaskKey, list[float]] = {}

    def predict(self, task: TaskKey | None) -> float:
        entry = None if task is None else self.tasks.get(task) or self.older.get(task)
        if entry is None or self.covariance <= 0.0:
            return self.mean
        effect = (entry[1] - entry[0] * self.mean) / (entry[0] + 1.0)
        return self.mean + (effect * self.covariance / self.variance if self.covariance < self.variance else effect)

    def learn(self, task: TaskKey | None, outcome: float) -> float:
        """Learn the outcome, and return what `predict` said before. One pass, because every run takes it."""
        expected = mean = self.mean
        surprise = outcome - mean
        if task is not None:
            entry = self.tasks.get(task) or self._enter(task)
            count, total = entry
            if count:
                effect = (total - count * mean) / (count + 1.0)
                covariance, variance = self.covariance, self.variance
                if covariance > 0.0:
                    expected += effect * covariance / variance if covariance < variance else effect
                self.covariance = covariance + effect * surprise
                self.variance = variance + effect * effect
                if count >= TASK_MEMORY:
                    count, total = count / 2, total / 2
            entry[0] = count + 1.0
            entry[1] = total + outcome
        self.runs = runs = self.runs + 1.0
        self.mean = mean + surprise / runs
        if runs >= _AGENT_MEMORY:
            self.runs = runs / 2
            self.covariance = (self.covariance + 0.5) / 2
            self.variance = (self.variance + 0.5) / 2
        return expected

    def _enter(self, task: TaskKey) -> list[float]:
        entry = self.older.pop(task, None) or [0.0, 0.0]
        if len(self.tasks) == TASKS:
            self.older, self.tasks = self.tasks, {}
        self.tasks[task] = entry
        return entry
