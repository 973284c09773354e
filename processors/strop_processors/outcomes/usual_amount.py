"""How a run's duration or cost compares with what is usual for its task."""

from math import exp, log

from strop_processors.outcomes.task_table import TASK_MEMORY, TaskKey, TaskTable

USUAL = 0.5

_AGENT_MEMORY = 2_000.0


class UsualAmount:
    """Rates an amount x as r / (r + x): USUAL at x = r, towards 1 for less and towards 0 for more.

    r is the geometric mean of the task's earlier amounts, shrunk towards the agent's by one run's worth.

    >>> durations = UsualAmount(smallest=1.0)
    >>> [round(durations.learn("task", ms), 2) for ms in (900, 900, 100)]
    [0.5, 0.5, 0.9]
    """

    __slots__ = ("log_mean", "runs", "smallest", "tasks")

    def __init__(self, smallest: float) -> None:
        """`smallest` is added to each amount, so that zero has a logarithm."""
        self.smallest = smallest
        self.log_mean = 0.0
        self.runs = 0.0
        self.tasks = TaskTable()

    def learn(self, task: TaskKey | None, amount: float) -> float:
        """Rate the amount by the earlier ones, then learn it."""
        log_amount = log(amount + self.smallest)
        runs = self.runs
        usual = log_mean = self.log_mean if runs else log_amount
        if task is not None:
            entry = self.tasks[task]
            count, total = entry
            usual = (total + log_mean) / (count + 1.0)
            if count >= TASK_MEMORY:
                count, total = count / 2, total / 2
            entry[0] = count + 1.0
            entry[1] = total + log_amount
        if runs < _AGENT_MEMORY:
            self.runs = runs = runs + 1.0
        self.log_mean = log_mean + (log_amount - log_mean) / runs
        return 1.0 / (1.0 + exp(log_amount - usual))
