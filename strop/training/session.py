"""One sitting of training: the experiment, the random schedule, and the log of its runs."""

import os
import signal
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from random import Random
from typing import Any, cast

from strop.cli.stopping import stopped_by_signals
from strop.importers.ci import with_ci_defaults
from strop.importers.options import ReadOptions
from strop.training.execution import execute
from strop.training.plan import Strategy, TrainingPlan, TrainingTask
from strop_schemas.errors import StropError
from strop_schemas.events.experiments import ExperimentStarted
from strop_schemas.json_codec import parse_fields
from strop_schemas.run import Run
from strop_streams.store import Store, open_store

Trial = tuple[TrainingTask, Strategy]

# Trials handed out ahead of the oldest unfinished one, for each job.
_AHEAD = 8


def schedule(
    tasks: Sequence[TrainingTask], strategies: Sequence[Strategy], iterations: int, rng: Random
) -> Iterator[Trial]:
    """An iteration runs each task once for each strategy there is, in random order, and each run draws for itself.

    Shuffling the full grid would not do: its last draws are forced, so the logged weights would be false.
    """
    for _ in range(iterations):
        for task in rng.sample([*tasks] * len(strategies), len(tasks) * len(strategies)):
            yield task, rng.choice(strategies)


def current_strategy(store: Store, plan: TrainingPlan) -> Strategy:
    """What the plan's slot serves, or else the plan's first."""
    sql = "SELECT strategy FROM strategies WHERE agent = {agent:String} AND slot = {slot:String}"
    served = [row["strategy"] for row in store.query(sql, agent=plan.agent, slot=plan.slot)]
    return next((it for it in plan.strategies if it.name in served), plan.strategies[0])


def join_experiment(store: Store, plan: TrainingPlan) -> str:
    """The name of the plan's live experiment, which is started if there is none."""
    sql = "SELECT experiment, slot, status, strategies FROM experiments WHERE agent = {agent:String}"
    rows, names = store.query(sql, agent=plan.agent), [it.name for it in plan.strategies]
    for row in rows:
        if row["slot"] == plan.slot and row["status"] != "ended":
            if row["experiment"].rpartition("-")[0] == plan.name and set(row["strategies"]) == set(names):
                return str(row["experiment"])
            raise StropError(
                f"slot {plan.slot!r} runs the experiment {row['experiment']!r}, which is not this file's: "
                "end it with strop experiment stop, or name another slot"
            )
    used = {row["experiment"] for row in rows}
    name = next(name for number in count(1) if (name := f"{plan.name}-{number}") not in used)
    baseline = current_strategy(store, plan).name
    store.submit(
        [ExperimentStarted(agent=plan.agent, experiment=name, slot=plan.slot, baseline=baseline, strategies=names)]
    )
    return name


def run_trials(
    plan: TrainingPlan,
    folder: Path,
    trials: Iterable[Trial],
    jobs: int,
    experiment: str | None,
    on_run: Callable[[Run], None],
) -> bool:
    """False if interrupted. Runs are logged in the order drawn, which no outcome can sway. Only the log is held."""
    stop, ci = threading.Event(), with_ci_defaults(ReadOptions(), os.environ)
    shared: dict[str, Any] = {"slot": plan.slot, "source": ci.source or "training", "revision": ci.revision}
    if experiment:
        shared |= {"experiment": experiment, "weights": {it.name: 1 / len(plan.strategies) for it in plan.strategies}}

    def attempt(task: TrainingTask, strategy: Strategy) -> Run | None:
        if stop.is_set():
            return None
        env = strategy.env | task.env | {"STROP_TASK": task.name, "STROP_STRATEGY": strategy.name}
        fields = {"run_id": uuid.uuid4().hex, "task": task.name, "strategy": strategy.name, **shared}
        fields |= {"timestamp": datetime.now(UTC), "context": {"training": plan.name, "complexity": task.complexity}}
        outcome = execute(plan.arguments(task, strategy), folder, env, task.timeout or plan.timeout, stop)
        return None if outcome is None else cast(Run, parse_fields(fields | outcome, plan.agent))

    # Commands have sessions of their own, so no signal from the terminal reaches them.
    heeded = [it for it in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(it) != signal.SIG_IGN]
    with open_store() as store, stopped_by_signals(stop, heeded), ThreadPoolExecutor(jobs) as pool:
        pending: deque[Future[Run | None]] = deque()

        def log_down_to(left: int) -> None:
            while pending and (len(pending) > left or pending[0].done()):
                if run := pending.popleft().result():
                    store.log.append([run])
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
