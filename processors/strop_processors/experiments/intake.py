"""Notes a batch's runs in their experiment."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from strop_processors.experiments.columns import Merges, amounts_of
from strop_processors.experiments.draws import Draw, draw_of
from strop_processors.experiments.experiment import Arm, Experiment
from strop_processors.experiments.run_log import NO_UNIT, ROW
from strop_processors.experiments.sticky import KEY_WINDOW, StickyKeys
from strop_processors.runs import Runs, key_of
from strop_schemas.routing import matches
from strop_schemas.run import CI_SOURCE, Assignment, Run


def take_runs(
    experiment: Experiment, runs: Runs, drawn: Sequence[tuple[int, Run | Assignment]], merges: Merges
) -> None:
    """`drawn` holds the rows that name the experiment, each with its draw."""
    plan, sample = experiment.plan, experiment.sample
    reader = _Reader(experiment)
    for row, draw in drawn:
        reader.read(row, runs.rows[row], draw)
    experiment.unusable_runs += len(drawn) - len(reader.rows)
    if not reader.rows:
        return
    experiment.runs += len(reader.rows)
    for number, count in Counter(reader.numbers).items():
        for arm, credit in zip(experiment.arms, reader.draws[number].credits, strict=True):
            arm.runs += count * (credit > 0.0)
    own, rows = [runs.rows[row] for row in reader.rows], np.array(reader.rows)
    experiment.ci_runs += sum(run.source == CI_SOURCE for run in own) if CI_SOURCE in runs.values("source") else 0

    records = np.zeros(len(rows), ROW)
    records["place"] = [runs.places[row] for row in reader.rows]
    records["draw"], records["success"] = reader.numbers, runs.success[rows]
    records["task"] = runs.keys("task")[rows]
    if reader.context_keys:
        # With no task, the context says most of how hard a run is.
        contexts = (key_of(str([(run.context or {}).get(key) for key in reader.context_keys])) for run in own)
        records["task"] = np.where(records["task"], records["task"], np.fromiter(contexts, np.uint64))
    if plan.by_score:
        records["score"] = np.array([plan.score_of(run) for run in own], float)
    for at, back in reader.units:
        records["unit"][at] = back
    sample.add(records, np.stack([amounts_of(runs, rows, it, merges) for it in plan.measures], axis=1))


class _Reader:
    """Finds each run's draw and unit. Most runs log the same weights as the one before, so it remembers their draws."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.rows: list[int] = []
        self.numbers: list[int] = []
        self.draws: dict[int, Draw] = {}
        # For the runs that begin no unit: their position in `rows`, and how far back their unit began.
        self.units: list[tuple[int, int]] = []
        self._names = tuple(arm.name for arm in experiment.arms)
        tables = [arm.strategy.routing.table for arm in experiment.arms if arm.strategy.routing]
        self.context_keys = list(dict.fromkeys(key for it in tables for route in it.routes for key in route.when))
        self._shares = [experiment.weights.get(name, 0.0) for name in self._names] if tables else None
        self._weights: dict[str, float] | None = None
        self._known: dict[object, int | None] = {}

    def read(self, row: int, run: Run, drawn: Run | Assignment) -> None:
        picks: tuple[str, ...] = self._names
        key: object = drawn.strategy
        if self._shares:
            if not matches(self.experiment.plan.where, run.context):
                return
            picks = tuple(arm.strategy.name_for(run.context) for arm in self.experiment.arms)
            key = key, picks
        if drawn.weights != self._weights:
            self._weights, self._known = drawn.weights, {}
        if key not in self._known:
            weights = drawn.weights or self._declared(picks)
            self._known[key] = self._number(draw_of(drawn.strategy, weights, picks, self._shares))
        if (number := self._known[key]) is None:
            return
        if drawn.sticky_key is not None:
            number = self._join_unit(drawn.sticky_key, number, picks)
        if self._shares:
            for arm in self.experiment.challengers:
                _tally_route(arm, run, drawn.strategy == picks[arm.index], drawn.strategy == picks[0])
        self.rows.append(row)
        self.numbers.append(number)

    def _declared(self, picks: Sequence[str]) -> dict[str, float]:
        weights, declared = dict.fromkeys(picks, 0.0), self.experiment.declared or {}
        for name, pick in zip(self._names, picks, strict=True):
            weights[pick] += declared.get(name, 0.0)
        return weights

    def _number(self, draw: Draw | None) -> int | None:
        if draw is None:
            return None
        number = self.experiment.sample.draws.number(draw)
        self.draws[number] = draw
        return number

    def _join_unit(self, key: str, number: int, picks: Sequence[str]) -> int:
        experiment, sample = self.experiment, self.experiment.sample
        if experiment.keys is None:
            experiment.keys, sample.has_keys, sample.window = StickyKeys(), True, max(sample.window, KEY_WINDOW)
        run = sample.log.end + len(self.rows)
        first_run, draw = experiment.keys.unit_of(key, run, self.draws[number], picks)
        if first_run != run:
            is_open = first_run is not None and run - first_run <= sample.window
            self.units.append((len(self.rows), run - (first_run or 0) if is_open else NO_UNIT))
        return number if draw is self.draws[number] else self._number(draw) or 0


def _tally_route(arm: Arm, run: Run, is_own: bool, is_baselines: bool) -> None:
    if arm.strategy.routing is None:
        return
    routes = arm.strategy.routing.table.routes
    tally = arm.routes[next((at for at, route in enumerate(routes) if matches(route.when, run.context)), -1)]
    tally.runs += 1
    for counts, counts_it in (tally.own, is_own), (tally.baseline, is_baselines):
        if counts_it:
            counts.runs += 1
            counts.successes += run.success
            if run.cost_usd is not None:
                counts.costed += 1
                counts.cost += run.cost_usd
