"""Notes a batch's runs in their experiment."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, groupby, islice
from math import isnan

import numpy as np

from strop_processors.experiments.columns import Drawn, Merges, amounts_of, drawn_in, scores_of
from strop_processors.experiments.draws import Draw, draw_of
from strop_processors.experiments.experiment import Arm, Experiment
from strop_processors.experiments.run_log import NO_UNIT, ROW
from strop_processors.experiments.sticky import KEY_WINDOW, StickyKeys
from strop_processors.runs import Runs
from strop_schemas.canonical import key_of
from strop_schemas.routing import matches
from strop_schemas.run import CI_SOURCE
from strop_schemas.strategies import Context

# By arm: the strategy that it would have given a run.
Picks = tuple[str, ...]


def take_runs(experiment: Experiment, runs: Runs, merges: Merges) -> None:
    drawn, plan, reader = drawn_in(runs, (experiment.name,)), experiment.plan, _Reader(experiment)
    picks = list(map(reader.picks, drawn.contexts())) if reader.has_tables else [reader.names] * len(drawn.rows)
    found = reader.numbers(drawn, picks)
    if None in found:
        experiment.unusable_runs += found.count(None)
        usable = [number is not None for number in found]
        drawn, picks = drawn.where(usable), list(compress(picks, usable))
    if not (numbers := [number for number in found if number is not None]):
        return
    own = runs[at := drawn.rows]
    experiment.runs += len(own)
    experiment.ci_runs += int(own.equals("source", CI_SOURCE).sum())
    for number, count in Counter(numbers).items():
        for arm, credit in zip(experiment.arms, reader.draws[number].credits, strict=True):
            arm.runs += count * (credit > 0.0)

    records = np.zeros(len(own), ROW)
    records["place"] = list(map(runs.places.__getitem__, at.tolist()))
    records["draw"], records["success"], records["task"] = numbers, own.success, own.keys("task")
    if plan.by_score:
        records["score"] = np.array(scores_of(runs, at, plan.score_name), float)
    if any(keys := drawn.values("sticky_key")):
        units = map(reader.unit, range(len(keys)), keys, numbers, picks)
        records["unit"], records["draw"] = zip(*units, strict=True)
    if reader.has_tables:
        # With no task, the context says most of how hard a run is.
        contexts = np.fromiter(reader.keys_of(drawn.contexts()), np.uint64)
        records["task"] = np.where(records["task"], records["task"], contexts)
        for arm in experiment.challengers:
            _tally_routes(arm, drawn, picks)
    experiment.sample.add(records, np.stack([amounts_of(runs, at, it, merges) for it in plan.measures], axis=1))


class _Reader:
    """Finds the draws and the units of one batch's runs."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.names = tuple(arm.name for arm in experiment.arms)
        self._tables = [arm.strategy.routing.table for arm in experiment.arms if arm.strategy.routing]
        self.has_tables = bool(self._tables)
        self.draws: dict[int, Draw] = {}

    def picks(self, context: Context) -> Picks:
        """None at all for a run outside the experiment's contexts."""
        if not matches(self.experiment.plan.where, context):
            return ()
        return tuple(arm.strategy.name_for(context) for arm in self.experiment.arms)

    def numbers(self, drawn: Drawn, picks: Sequence[Picks]) -> list[int | None]:
        """In the table of draws; None for a run that could not have been drawn. Most runs in a row share weights."""
        shares = [self.experiment.weights.get(name, 0.0) for name in self.names] if self.has_tables else None
        numbers: list[int | None] = []
        every_case = zip(drawn.values("strategy"), picks, strict=True)
        for weights, alike in groupby(drawn.values("weights")):
            cases = list(islice(every_case, len(list(alike))))
            known = {
                (strategy, picked): self._number(draw_of(strategy, weights or self._declared(picked), picked, shares))
                for strategy, picked in dict.fromkeys(cases)
            }
            numbers += map(known.__getitem__, cases)
        return numbers

    def unit(self, position: int, key: str | None, number: int, picks: Picks) -> tuple[int, int]:
        """How many runs back the run's unit began, and the number of the draw by which it counts."""
        experiment, sample = self.experiment, self.experiment.sample
        if key is None:
            return 0, number
        if experiment.keys is None:
            experiment.keys, sample.has_keys, sample.window = StickyKeys(), True, max(sample.window, KEY_WINDOW)
        run = sample.log.end + position
        first_run, draw = experiment.keys.unit_of(key, run, self.draws[number], picks)
        back = NO_UNIT if first_run is None or run - first_run > sample.window else run - first_run
        return back, number if draw is self.draws[number] else sample.draws.number(draw)

    def keys_of(self, contexts: Iterable[Context]) -> Iterable[int]:
        keys = list(dict.fromkeys(key for table in self._tables for route in table.routes for key in route.when))
        return (key_of(str(list(map((context or {}).get, keys)))) for context in contexts)

    def _declared(self, picks: Picks) -> dict[str, float]:
        weights, declared = dict.fromkeys(picks, 0.0), self.experiment.declared or {}
        for name, pick in zip(self.names, picks, strict=False):
            weights[pick] += declared.get(name, 0.0)
        return weights

    def _number(self, draw: Draw | None) -> int | None:
        if draw is None:
            return None
        number = self.experiment.sample.draws.number(draw)
        self.draws[number] = draw
        return number


def _tally_routes(arm: Arm, drawn: Drawn, every_pick: Sequence[Picks]) -> None:
    if arm.strategy.routing is None:
        return
    routes, own = arm.strategy.routing.table.routes, drawn.runs[drawn.rows]
    outcomes = own.success.tolist(), own.numbers("cost_usd").tolist()
    columns = zip(drawn.contexts(), drawn.values("strategy"), every_pick, *outcomes, strict=True)
    for context, strategy, picks, success, cost in columns:
        tally = arm.routes[next((at for at, route in enumerate(routes) if matches(route.when, context)), -1)]
        tally.runs += 1
        for counts, pick in (tally.own, picks[arm.index]), (tally.baseline, picks[0]):
            if strategy == pick:
                counts.runs += 1
                counts.successes += success
                if not isnan(cost):
                    counts.costed += 1
                    counts.cost += cost
