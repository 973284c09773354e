"""Watches a strategy after it is applied."""

from collections import deque
from copy import deepcopy
from typing import Any

from strop_processors.outcomes.task_model import TaskModel
from strop_processors.outcomes.task_table import TaskKey

DROP = 0.12
ALARM = 13.5
LAG = 200
_VARIANCE_FLOOR = 0.03
_MEMORY = 500.0
_MIX_MEMORY = 10.0
_USUAL_VARIANCE = 0.15


class Guard:
    """Page's CUSUM for a fall of DROP below what each run's task leads one to expect.

    C = max(0, C + DROP / (variance + 0.03) * (expected - outcome - DROP / 2)), and the alarm is C > ALARM. The
    expectation learns LAG runs late, so it follows slow drift but cannot absorb a fall before that is noticed. The
    variance is that of the lagged shortfalls, raised at once when the tasks turn less predictable.

    >>> model = TaskModel()
    >>> _ = [model.learn(None, run % 10 > 0) for run in range(1000)]
    >>> guard = Guard(model, residuals=[])
    >>> any(guard.alarms(None, run % 10 > 0) for run in range(1000))
    False
    >>> next(run for run in range(1000) if guard.alarms(None, run % 2)) < 50
    True
    """

    __slots__ = (
        "lagging",
        "level",
        "model",
        "runs",
        "spread",
        "statistic",
        "usual_spread",
        "variance",
        "variance_runs",
    )

    def __init__(self, model: TaskModel, residuals: list[float]) -> None:
        """`residuals` are the strategy's outcomes in its experiment, less what the model predicted."""
        self.model = deepcopy(model)
        count = len(residuals) + 1
        # A model that flatters the strategy would raise a false alarm. Its lead is not trusted: winners were lucky.
        self.level = min(0.0, sum(residuals) / count)
        self.variance = (_USUAL_VARIANCE + sum(residual * residual for residual in residuals)) / count
        self.variance_runs = min(_MEMORY, count + 20.0)
        # Means of expected * (1 - expected), over the last few runs and over the long run.
        self.spread = self.usual_spread = self.variance
        self.statistic = 0.0
        self.runs = 0
        self.lagging: deque[tuple[TaskKey | None, float, float]] = deque()

    def alarms(self, task: TaskKey | None, outcome: float) -> bool:
        expected = self.model.predict(task)
        self.spread += (expected * (1.0 - expected) - self.spread) / _MIX_MEMORY
        self.usual_spread += (self.spread - self.usual_spread) / (2 * _MEMORY)
        shortfall = expected + self.level - outcome
        statistic = self.statistic + self._step(shortfall)
        self.statistic = statistic if statistic > 0.0 else 0.0
        self.runs += 1
        self.lagging.append((task, outcome, shortfall))
        if self.runs > LAG:
            task, outcome, shortfall = self.lagging.popleft()
            self.level += (outcome - self.model.learn(task, outcome) - self.level) / _MEMORY
            if self.variance_runs < _MEMORY:
                self.variance_runs += 1.0
            self.variance += (shortfall * shortfall - self.variance) / self.variance_runs
        return statistic > ALARM

    def figures(self) -> dict[str, Any]:
        """With the means over the latest runs, as many as it takes a steady fall of their size to raise the alarm."""
        recent, rise = [], 0.0
        for _, outcome, shortfall in reversed(self.lagging):
            recent.append((outcome, outcome + shortfall))
            rise += self._step(shortfall)
            if rise >= ALARM:
                break
        observed, expected = (sum(values) / len(recent) for values in zip(*recent, strict=True)) if recent else (0, 0)
        return {
            "statistic": self.statistic,
            "threshold": ALARM,
            "runs_watched": self.runs,
            "recent_runs": len(recent),
            "observed": observed,
            "expected": min(1.0, expected),
        }

    def _step(self, shortfall: float) -> float:
        variance = self.variance + max(0.0, self.spread - self.usual_spread)
        return DROP / (variance + _VARIANCE_FLOOR) * (shortfall - DROP / 2)
