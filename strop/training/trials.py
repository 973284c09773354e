"""The random schedule of a training, and the log of its runs."""

import os
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from typing import Any, cast

from strop.training.execution import execute
from strop.training.plan import Strategy, TrainingPlan, TrainingTask
from strop_schemas.ci import ci_job
from strop_schemas.json_codec import parse_fields
from strop_schemas.run import Run

Trial = tuple[TrainingTask, Strategy]

# Trials handed out ahead of the oldest unfinished one, for each job.
_AHEAD = 8
_PILOT_RUNS = 20
# Only the main thread handles signals, and one that another thread takes does not wake it.
_WAKE_SECONDS = 0.1


def schedule(
    tasks: Sequence[TrainingTask], strategies: Sequence[Strategy], iterations: int, rng: Random
) -> Iterator[Trial]:
    """An iteration runs each task once for each strategy there is, in random order, and each run draws for itself.

    Shuffling the full grid would not do: its last draws are forced, so the logged weights would be false.
    """
    for _ in range(iterations):
        for task in rng.sample([*tasks] * len(strategies), len(tasks) * len(strategies)):
            yield task, rng.choice(strategies)


class RunLog:
    """Logs runs in the plan's experiment. The first few wait, to show whether the commands give scores."""

    def __init__(
        self, plan: TrainingPlan, join: Callable[[bool], tuple[str, bool]], append: Callable[[list[Run]], object]
    ) -> None:
        """`join` is `join_experiment`, given whether there are scores."""
        self._plan, self._join, self._append = plan, join, append
        self._waiting: list[Run] = []
        self.experiment: str | None = None
        self._by_score = False

    def add(self, run: Run) -> None:
        self._waiting.append(run)
        if self.experiment or run.score is not None or len(self._waiting) == _PILOT_RUNS:
            self.flush()

    def flush(self) -> None:
        runs, self._waiting = self._waiting, []
        if runs and not self.experiment:
            self.experiment, self._by_score = self._join(any(run.score is not None for run in runs))
        for run in runs:
            run.experiment = self.experiment
            run.weights = {it.name: 1 / len(self._plan.strategies) for it in self._plan.strategies}
            if self._by_score and run.score is None and run.success:
                # No judge will send one later.
                run.score = 1.0
        if runs:
            self._append(runs)


def run_trials(
    plan: TrainingPlan,
    folder: Path,
    trials: Iterable[Trial],
    jobs: int,
    stop: threading.Event,
    on_run: Callable[[Run], None],
) -> bool:
    """False if `stop` was set. `on_run` gets the runs in the order drawn, which no outcome can sway."""
    ci = ci_job(os.environ)
    shared: dict[str, Any] = {"slot": plan.slot, "source": ci.source or "training", "revision": ci.revision}

    def attempt(task: TrainingTask, strategy: Strategy) -> Run | None:
        if stop.is_set():
            return None
        env = strategy.env | task.env | {"STROP_TASK": task.name, "STROP_STRATEGY": strategy.name}
        fields = {"run_id": uuid.uuid4().hex, "task": task.name, "strategy": strategy.name, **shared}
        fields |= {"timestamp": datetime.now(UTC), "context": {"training": plan.name, "complexity": task.complexity}}
        outcome = execute(plan.arguments(task, strategy), folder, env, task.timeout or plan.timeout, stop)
        return None if outcome is None else cast(Run, parse_fields(fields | outcome, plan.agent))

    with ThreadPoolExecutor(jobs) as pool:
        pending: deque[Future[Run | None]] = deque()

        def log_down_to(left: int) -> None:
            while pending and (len(pending) > left or pending[0].done()):
                if wait([pending[0]], _WAKE_SECONDS).done and (run := pending.popleft().result()):
                    on_run(run)

        try:
            for trial in trials:
                if stop.is_set():
                    break
                pending.append(pool.submit(attempt, *trial))
                log_down_to(_AHEAD * jobs)
            log_down_to(0)
            return not stop.is_set()
        finally:
            stop.set()
