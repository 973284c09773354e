"""What the logged training runs say: each strategy's status, and whether a rerun held up."""

from collections.abc import Sequence
from functools import reduce
from math import comb, sqrt
from statistics import fmean, variance

from strop.app.training import TrainedStrategy
from strop.formats import Row
from strop.training.plan import TrainingPlan
from strop_schemas.run import Run

NEWEST_WEIGHT = 0.4
TREND_RUNS = 20
SIGNIFICANCE = 0.05


def status(plan: TrainingPlan, trained: Sequence[TrainedStrategy]) -> list[Row]:
    """A row for each strategy of the plan, and for any other that was trained under the plan's name."""
    found = {it.name: TrainedStrategy(strategy=it.name) for it in plan.strategies} | {it.strategy: it for it in trained}
    return [
        it.model_dump(exclude={"latest"}) | {"moving_average": _moving_average(it.latest), "trend": trend(it.latest)}
        for it in found.values()
    ]


def _moving_average(scores: Sequence[float]) -> float | None:
    return reduce(lambda average, score: average + NEWEST_WEIGHT * (score - average), scores) if scores else None


def trend(scores: Sequence[float]) -> str | None:
    """The latest runs against as many before them. A change within two standard errors is steady."""
    if (half := min(len(scores) // 2, TREND_RUNS)) < 3:
        return None
    change = fmean(scores[-half:]) - fmean(scores[-2 * half : -half])
    if abs(change) <= 2 * sqrt(2 * variance(scores[-2 * half :]) / half) + 1e-9:
        return "steady"
    return "improving" if change > 0 else "declining"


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
