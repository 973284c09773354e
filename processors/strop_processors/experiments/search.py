"""An experiment that learns a strategy for each context. It proves nothing: each table gets a trial of its own."""

from collections.abc import Collection
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from strop_processors.experiments.columns import drawn_in
from strop_processors.experiments.experiment import Hold, live_experiment
from strop_processors.experiments.plan import Plan
from strop_processors.routing.router import Router
from strop_processors.runs import Runs
from strop_schemas.run import Assignment, Run
from strop_schemas.score import Score
from strop_schemas.strategies import LiveExperiment, Strategy


class Search(Struct):
    plan: Plan
    strategies: dict[str, Strategy]
    router: Router
    started_place: int
    # By strategy.
    runs: dict[str, int]
    unusable_runs: int = 0
    hold: Hold | None = None
    # The last of its tables to be applied.
    applied: str | None = None

    @classmethod
    def of(cls, plan: Plan, strategies: dict[str, Strategy], place: int) -> Self:
        names = [plan.baseline, *(name for name in plan.strategies if name != plan.baseline)]
        return cls(plan, strategies, Router.start(plan.per, names, plan.goal), place, dict.fromkeys(names, 0))

    @property
    def wait(self) -> int:
        """Runs until the next review."""
        return min(self.router.next_review, self.plan.max_sample or self.router.next_review) - self.router.runs

    def served(self) -> LiveExperiment:
        even = dict.fromkeys(self.strategies, 1 / len(self.strategies))
        return replace(live_experiment(self.plan, even, self.strategies), splits=self.router.splits)

    def take(self, runs: Runs, names: Collection[str]) -> None:
        """Learns from the runs of these experiments: itself, and its present trial."""
        drawn, is_drawn = drawn_in(runs, names), np.zeros(len(runs), bool)
        is_drawn[drawn.rows] = True
        for row, item in runs.in_order(is_drawn):
            if isinstance(item, Run):
                self._learn(item, drawn.others.get(row, item))
            elif (
                self.plan.by_score
                and isinstance(item.event, Score)
                and item.event.name == self.plan.score_name
                and (run := item.before)
                and run.success
                and self.plan.score_of(run) is None
            ):
                for draw in (it for it in (run, *(run.other_slots or ())) if it.experiment in names):
                    self.router.learn_outcome(run.context, *self._arm_and_chance(run, draw), item.event.score)

    def _learn(self, run: Run, draw: Run | Assignment) -> None:
        arm, chance = self._arm_and_chance(run, draw)
        if arm is None or not chance:
            self.unusable_runs += 1
        else:
            self.runs[arm] += 1
        outcome: float | None = float(run.success)
        if self.plan.by_score and ((score := self.plan.score_of(run)) is not None or run.success):
            outcome = score
        self.router.learn(run.context, arm, chance, outcome, run.cost_usd, run.duration_ms)

    def _arm_and_chance(self, run: Run, draw: Run | Assignment) -> tuple[str | None, float]:
        baseline, weights = self.plan.baseline, draw.weights
        arm = baseline if draw.strategy == self.strategies[baseline].name_for(run.context) else draw.strategy
        chance = weights.get(draw.strategy or "", 0.0) / (sum(weights.values()) or 1.0) if weights else 0.0
        return (arm if arm in self.runs else None), chance
