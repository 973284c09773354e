"""Sums over a stretch of runs, and the measures that follow from them."""

from collections.abc import Iterable, Sequence
from typing import Any

from strop_schemas.policy import Policy
from strop_schemas.run import Run


class Tally:
    """Plain sums rather than River's means, because every run passes through one and tallies must add up."""

    __slots__ = ("cost_usd", "costed", "duration_ms", "errors", "failures", "runs", "timed")

    def __init__(self) -> None:
        self.runs = self.failures = self.errors = self.timed = self.costed = 0
        self.duration_ms = self.cost_usd = 0.0

    @classmethod
    def of(cls, parts: Iterable["Tally"]) -> "Tally":
        total = cls()
        for part in parts:
            total.runs += part.runs
            total.failures += part.failures
            total.errors += part.errors
            total.timed += part.timed
            total.costed += part.costed
            total.duration_ms += part.duration_ms
            total.cost_usd += part.cost_usd
        return total

    def add(self, runs: Sequence[Run]) -> None:
        # One by one, because `sum` rounds differently from one Python to the next, and by how runs are batched.
        untimed, uncosted, duration_ms, cost_usd = 0, 0, self.duration_ms, self.cost_usd
        for run in runs:
            if run.duration_ms is None:
                untimed += 1
            else:
                duration_ms += run.duration_ms
            if run.cost_usd is None:
                uncosted += 1
            else:
                cost_usd += run.cost_usd
            if not run.success:
                self.failures += 1
                self.errors += run.error is not None
        self.runs += len(runs)
        self.timed += len(runs) - untimed
        self.costed += len(runs) - uncosted
        self.duration_ms, self.cost_usd = duration_ms, cost_usd

    def relabel(self, success: bool, has_error: bool) -> None:
        """One of the runs was counted with the opposite outcome."""
        step = -1 if success else 1
        self.failures = min(self.runs, max(0, self.failures + step))
        self.errors = min(self.failures, max(0, self.errors + step * has_error))

    @property
    def success_rate(self) -> float:
        return 1 - self.failures / self.runs

    @property
    def mean_duration(self) -> float | None:
        return self.duration_ms / self.timed if self.timed else None

    @property
    def mean_cost(self) -> float | None:
        return self.cost_usd / self.costed if self.costed else None

    def score(self, baseline: "Tally", policy: Policy) -> float:
        """The experiments' score, taken on the means and with the baseline's duration and cost as the usual ones."""
        speed = _lowness(self.mean_duration, baseline.mean_duration)
        thrift = _lowness(self.mean_cost, baseline.mean_cost)
        earned = policy.success_weight + policy.speed_weight * speed + policy.cost_weight * thrift
        return self.success_rate * earned / (policy.success_weight + policy.speed_weight + policy.cost_weight)

    def measures(self, baseline: "Tally", policy: Policy) -> dict[str, Any]:
        if not self.runs:
            return {"runs": 0}
        return {
            "runs": self.runs,
            "success_rate": self.success_rate,
            "error_rate": self.errors / self.runs,
            "duration_ms": self.mean_duration,
            "cost_usd": self.mean_cost,
            "score": self.score(baseline, policy),
        }


# Stands for any stretch without runs, so that a new agent allocates none. It is never changed.
NO_RUNS = Tally()


def _lowness(amount: float | None, usual: float | None) -> float:
    return 0.5 if amount is None or usual is None or not amount + usual else usual / (usual + amount)
