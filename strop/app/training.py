"""What the runs of `strop train` have shown."""

from typing import Literal

from pydantic import Field

from strop.app.core import Request, Result, Session, question
from strop_schemas.fields import Name

Complexity = Literal["easy", "medium", "hard"]

_LATEST_RUNS = 100
_OF_TRAINING = "agent = {agent:String} AND context['training'] = {name:String} AND experiment IS NOT NULL"
_STRATEGIES = f"""
    SELECT strategy, count() AS executions, avg(success) AS success_rate, avg(points) AS score,
        avg(duration_ms) AS duration_ms,
        arraySlice(arrayMap(it -> it.2, arraySort(groupArray((place, points)))), -{_LATEST_RUNS}) AS latest
    FROM (
        SELECT strategy, success, duration_ms, place, ifNull(score, toFloat64(success)) AS points FROM runs
        WHERE {_OF_TRAINING} AND {{complexity:String}} IN ('', context['complexity'])
    ) GROUP BY strategy ORDER BY strategy
"""
_TASKS = f"""
    SELECT task, count() AS runs, countIf(success) AS successes, avg(duration_ms) AS duration_ms FROM runs
    WHERE {_OF_TRAINING} AND strategy = {{strategy:String}} GROUP BY task ORDER BY task
"""


class GetTraining(Request):
    agent: Name
    name: Name = Field("training", description="As in the training file.")
    complexity: Complexity | None = Field(None, description="Count only these tasks in `strategies`.")
    strategy: Name | None = Field(None, description="Also give this strategy's record on each task.")


class TrainedStrategy(Result):
    """A run without a score counts as 1 if it succeeded and 0 if not."""

    strategy: str
    executions: int = 0
    success_rate: float | None = None
    score: float | None = None
    duration_ms: float | None = None
    latest: list[float] = Field([], description="The scores of its last runs, oldest first.")


class TrainedTask(Result):
    task: str
    runs: int
    successes: int
    duration_ms: float | None


class Training(Result):
    strategies: list[TrainedStrategy]
    tasks: list[TrainedTask]


@question(new_agents=True, reads_runs=True)
def get_training(session: Session, request: GetTraining) -> Training:
    """How each strategy has done in the runs of `strop train`."""
    which = {"agent": request.agent, "name": request.name}
    strategies = session.rows(TrainedStrategy, _STRATEGIES, complexity=request.complexity or "", **which)
    tasks = session.rows(TrainedTask, _TASKS, strategy=request.strategy, **which) if request.strategy else []
    return Training(strategies=strategies, tasks=tasks)
