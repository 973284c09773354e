"""What the logged training runs say: each strategy's status, and whether a rerun held up."""

from collections.abc import Sequence
from math import comb, sqrt
from statistics import fmean, variance

from river.stats import EWMean

from strop.formats import Row
from strop.training.plan import Complexity, TrainingPlan
from strop_schemas.run import Run
from strop_streams.store import Store

NEWEST_WEIGHT = 0.4
TREND_RUNS = 20
SIGNIFICANCE = 0.05

_OF_PLAN = "agent = {agent:String} AND context['training'] = {name:String}"
_STATUS = f"""
    SELECT strategy, count() AS executions, avg(success) AS success_rate, avg(points) AS score,
        avg(duration_ms) AS duration_ms,
        arraySlice(arrayMap(it -> it.2, arraySort(groupArray((place, points)))), -100) AS latest
    FROM (
        SELECT strategy, success, duration_ms, place, ifNull(score, toFloat64(success)) AS points FROM runs
        WHERE {_OF_PLAN} AND experiment IS NOT NULL AND {{complexity:String}} IN ('', context['complexity'])
    ) GROUP BY strategy
"""
_RECORD = f"""
    SELECT task, count() AS runs, countIf(success) AS successes, avg(duration_ms) AS duration_ms FROM runs
    WHERE {_OF_PLAN} AND experiment IS NOT NULL AND strategy = {{strategy:String}} GROUP BY task
"""


def status(store: Store, plan: TrainingPlan, complexity: Complexity | None) -> list[Row]:
    """A run without a score counts as 1 if it succeeded and 0 if not."""
    found = store.query(_STATUS, agent=plan.agent, name=plan.name, complexity=complexity or "")
    none_yet: Row = {"executions": 0, "success_rate": None, "score": None, "duration_ms": None, "latest": []}
    rows: dict[str, Row] = {it.name: {"strategy": it.name, **none_yet} for it in plan.strategies}
    rows |= {it["strategy"]: it for it in found}
    for row in rows.values():
        latest, average = row.pop("latest"), EWMean(NEWEST_WEIGHT)
        for score in latest:
            average.update(score)
        row |= {"moving_average": average.get() if latest else None, "trend": trend(latest)}
    return list(rows.values())


def trend(scores: Sequence[float]) -> str | None:
    """The latest runs against as many before them. A change within two standard errors is steady."""
    if (half := min(len(scores) // 2, TREND_RUNS)) < 3:
        return None
    change = fmean(scores[-half:]) - fmean(scores[-2 * half : -half])
    if abs(change) <= 2 * sqrt(2 * variance(scores[-2 * half :]) / half) + 1e-9:
        return "steady"
    return "improving" if change > 0 else "declining"


def record_of(store: Store, plan: TrainingPlan, strategy: str) -> dict[str, Row]:
    """By task, how the strategy did in training."""
    return {row["task"]: row for row in store.query(_RECORD, agent=plan.agent, name=plan.name, strategy=strategy)}


def compare(record: dict[str, Row], reruns: Sequence[Run]) -> Row:
    """Fisher's exact test within each task, summed over the tasks, so that their mix does not matter."""
    tasks, chances = [], [1.0]
    for task, before in sorted(record.items()):
        if not (now := [run for run in reruns if run.task == task]):
            continue
        row = {"task": task, "runs": len(now), "successes": sum(run.success for run in now)}
        row["duration_ms"] = fmean(run.duration_ms or 0 for run in now)
        tasks.append(row | {f"trained_{name}": before[name] for name in ("runs", "successes", "duration_ms")})
        runs, passed = before["runs"] + len(now), before["successes"] + sum(run.success for run in now)
        summed = [0.0] * (len(chances) + len(now))
        for drawn in range(len(now) + 1):
            share = comb(passed, drawn) * comb(runs - passed, len(now) - drawn) / comb(runs, len(now))
            for earlier, chance in enumerate(chances):
                summed[earlier + drawn] += chance * share
        chances = summed
    successes = sum(run.success for run in reruns if run.task in record)
    as_low, as_high = min(1.0, sum(chances[: successes + 1])), sum(chances[successes:])
    verdict = "worse" if as_low < SIGNIFICANCE else "better" if as_high < SIGNIFICANCE else "consistent"
    return {"verdict": verdict, "p_worse": as_low, "tasks": tasks}
