"""What an agent's earlier runs lead one to expect of the next."""

from collections.abc import Sequence

from xxhash import xxh3_64_intdigest

from strop_processors.digests import DIGEST_BYTES, as_numbers, digests_of
from strop_processors.outcomes.task_model import TaskModel
from strop_processors.outcomes.usual_amount import UsualAmount
from strop_processors.recent_runs import RecentRuns
from strop_schemas.run import Run

BACKLOG_RUNS = 30_000
(_NO_TASK,) = as_numbers(digests_of([""]))


def task_key(task: str | None) -> int | None:
    """A hash, which keeps the models' size independent of the tasks' names."""
    return None if task is None else xxh3_64_intdigest(task.encode())


class Expectations:
    """While no experiment is live nothing needs a prediction, so a run costs only an entry in the backlog."""

    __slots__ = ("costs", "deferred_successes", "deferred_tasks", "durations", "scores", "successes")

    def __init__(self) -> None:
        self.successes, self.scores = TaskModel(), TaskModel()
        self.durations, self.costs = UsualAmount(smallest=1.0), UsualAmount(smallest=1e-7)
        # The backlog: for each run, the digest of its task and its outcome.
        self.deferred_tasks, self.deferred_successes = bytearray(), bytearray()

    def defer(self, runs: Sequence[Run]) -> None:
        self._forget_oldest(len(self.deferred_successes))
        self.deferred_tasks += digests_of([run.task or "" for run in runs])
        self.deferred_successes += bytes([run.success for run in runs])

    def catch_up(self, recent_runs: RecentRuns, runs_ahead: int) -> None:
        """Learn successes from the backlog, and the rest from those of its runs that are still remembered whole.

        The last `runs_ahead` of the backlog have not had their turn yet, and stay in it.
        """
        self._forget_oldest(len(self.deferred_successes) - runs_ahead)
        due = len(self.deferred_successes) - runs_ahead
        for task, success in zip(*self._take(due), strict=True):
            self.successes.learn(None if task == _NO_TASK else task, success)
        for run in reversed(list(recent_runs.latest(due))):
            for model, value in (self.scores, run.score), (self.durations, run.duration_ms), (self.costs, run.cost_usd):
                if value is not None:
                    model.learn(task_key(run.task), value)

    def footprint(self) -> int:
        models = self.successes, self.scores, self.durations, self.costs
        return 9 * len(self.deferred_successes) + sum(260 * len(model.tasks) for model in models)

    def _forget_oldest(self, due: int) -> None:
        if due >= 2 * BACKLOG_RUNS:
            self._take((due // BACKLOG_RUNS - 1) * BACKLOG_RUNS)

    def _take(self, runs: int) -> tuple[Sequence[int], Sequence[int]]:
        taken = as_numbers(self.deferred_tasks[: runs * DIGEST_BYTES]), self.deferred_successes[:runs]
        del self.deferred_tasks[: runs * DIGEST_BYTES], self.deferred_successes[:runs]
        return taken
