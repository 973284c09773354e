"""What an agent's earlier runs lead one to expect of the next."""

from array import array
from itertools import islice

from xxhash import xxh3_64_intdigest

from strop_processors.outcomes.task_model import TaskModel
from strop_processors.outcomes.usual_amount import UsualAmount
from strop_processors.recent_runs import RecentRuns

BACKLOG_RUNS = 30_000


def task_key(task: str | None) -> int | None:
    """A nonzero hash whose lowest bit is clear. It keeps the models' size independent of the tasks' names."""
    return None if task is None else xxh3_64_intdigest(task.encode()) & ~1 | 2


class Expectations:
    """While no experiment is live nothing needs a prediction, so a run costs only an entry in the backlog."""

    __slots__ = ("backlog", "costs", "durations", "scores", "successes")

    def __init__(self) -> None:
        self.successes, self.scores = TaskModel(), TaskModel()
        self.durations, self.costs = UsualAmount(smallest=1.0), UsualAmount(smallest=1e-7)
        # For each run, its task's key or 0, plus 1 for a success.
        self.backlog = array("Q")

    def defer(self, task: str | None, success: bool) -> None:
        backlog = self.backlog
        backlog.append((task_key(task) or 0) + success)
        if len(backlog) == 2 * BACKLOG_RUNS:
            del backlog[:BACKLOG_RUNS]

    def catch_up(self, recent_runs: RecentRuns) -> None:
        """Learn successes from the backlog, and the rest from those of its runs that are still remembered whole."""
        for entry in self.backlog:
            self.successes.learn(entry & ~1 or None, entry & 1)
        for run_id in islice(recent_runs.encoded, max(0, len(recent_runs.encoded) - len(self.backlog)), None):
            run = recent_runs.get(run_id)
            assert run is not None
            for model, value in (self.scores, run.score), (self.durations, run.duration_ms), (self.costs, run.cost_usd):
                if value is not None:
                    model.learn(task_key(run.task), value)
        self.backlog = array("Q")

    def footprint(self) -> int:
        models = self.successes, self.scores, self.durations, self.costs
        return 8 * len(self.backlog) + sum(model.tasks.footprint() for model in models)
