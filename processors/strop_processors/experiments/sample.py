"""An experiment's runs, turned into evidence.

Runs, scores and marks are only noted as they come. They enter the sums at a review, a block at a time, and reviews
fall where the events put them. So the sums do not depend on how batches are cut.

A judge may score a sample of the successes, and much later. A failure needs no judge, but counting every one at once
would make the strategy that crashes more look worse than it is. So a failure waits for the score of its anchor, the
success before it. Failures then enter at the same rate and with the same delay as successes, whatever those are.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from strop_processors.experiments.columns import Rows
from strop_processors.experiments.draws import DrawTable
from strop_processors.experiments.plan import USUAL, Plan
from strop_processors.experiments.run_log import Records, RunLog
from strop_processors.experiments.sums import Stakes, Sums
from strop_processors.outcomes.task_means import Floats, TaskMeans
from strop_schemas.guardrails import COST, DURATION

Mask = NDArray[np.bool_]

# Added to an amount, so that zero has a logarithm.
_SMALLEST = {DURATION: 1.0, COST: 1e-7}


class Settlement(NamedTuple):
    """What the pending runs and corrections come to."""

    sums: Sums
    rows: Rows
    before: Records
    after: Records
    # Which rows enter now, and their amounts.
    fresh: Mask
    amounts: Floats


class Sample(Struct):
    sums: Sums
    # Predicts the outcome.
    model: TaskMeans
    # A run settles once this many later ones have come.
    window: int
    # The logarithm of the usual duration and cost, if the score weighs them.
    usual: dict[str, TaskMeans] = {}
    log: RunLog = field(default_factory=RunLog)
    draws: DrawTable = field(default_factory=DrawTable)
    has_keys: bool = False
    anchor: int = 0
    # The units that began before this run are in the sums. `amounts` has the measures of each run from it on.
    settled: int = 0
    amounts: bytearray = field(default_factory=bytearray)
    # By the place of their run.
    marks: dict[int, bool] = {}
    scores: dict[int, float] = {}

    def add(self, records: Records, amounts: Floats) -> None:
        numbers = np.arange(self.log.end + 1, self.log.end + 1 + len(records))
        records["anchor"] = np.maximum.accumulate(np.where(records["success"], numbers, self.anchor))
        self.anchor = int(records["anchor"][-1])
        self.log.append(records)
        self.amounts += amounts.tobytes()

    @property
    def due(self) -> int:
        return max(self.settled, self.log.end - self.window)

    @property
    def settling(self) -> int:
        """The units that are still in the window."""
        return int((self.log.rows["unit"][self.due - self.log.first :] == 0).sum())

    def pending(self, plan: Plan, in_play: Floats, scale: float) -> Settlement | None:
        """Changes nothing, so a report may ask at any time."""
        if (self.due == self.settled and not self.marks and not self.scores) or not self.log.packed:
            return None
        log, start, stop = self.log, self.settled - self.log.first, self.due - self.log.first
        rows, before, after = self._touched(start, stop)
        leaders = log.leaders(rows) if self.has_keys else rows
        old, fresh = (leaders >= 0) & (leaders < start), (leaders >= start) & (leaders < stop)
        amounts = np.frombuffer(self.amounts).reshape(-1, len(plan.measures))[rows[fresh] - start]
        after["bonus"][fresh] = self._bonuses(plan, after["task"][fresh], amounts)
        after["judged"] = (old | fresh) & self._has_outcome(plan, rows, after)

        sums, counted = self.sums.copy(), old | fresh
        units = _Units(leaders[counted], rows[counted], self.has_keys)
        earlier, later = before[counted], after[counted]
        # A unit is predicted when it first has an outcome.
        unjudged = units.firsts[units.total(earlier["judged"]) == 0]
        later["expected"][unjudged] = self.model.predict(later["task"][unjudged]).clip(0.0, 1.0)
        later["scale"][unjudged] = scale
        after[counted] = later
        if len(units.firsts):
            chances, credits = self.draws.look_up(later["draw"][units.firsts], len(in_play))
            _enter(sums, plan, Stakes(chances, credits, in_play), units, later, 1)
            is_new = fresh[counted][units.firsts]
            if not is_new.all():
                _enter(sums, plan, Stakes(chances, credits * ~is_new[:, None], in_play), units, earlier, -1)
            if is_new.any():
                new = _Units(leaders[fresh], rows[fresh], self.has_keys)
                ease = later["expected"][units.firsts[is_new]].astype(float) - self.model.mean
                unit_amounts = np.stack([new.mean(it) for it in amounts.T], axis=1) if self.has_keys else amounts
                sums.add_draws(Stakes(chances[is_new], credits[is_new], in_play), ease, unit_amounts)
        return Settlement(sums, rows, before, after, fresh, amounts)

    def settle(self, plan: Plan, in_play: Floats, scale: float) -> bool:
        """Whether a run that was already evidence has changed."""
        settlement = self.pending(plan, in_play, scale)
        self.marks, self.scores = {}, {}
        if settlement is None:
            return False
        self.sums, rows, before, after, fresh, amounts = settlement
        self.log.rows[rows] = after
        del self.amounts[: (self.due - self.settled) * amounts.itemsize * len(plan.measures)]
        self.settled = self.due
        entered = after[after["judged"] & ~before["judged"]]
        self.model.learn(entered["task"], _outcomes(plan, entered))
        for measure, model in self.usual.items():
            logs = np.log(amounts[:, plan.measures.index(measure)] + _SMALLEST[measure])
            known = ~np.isnan(logs)
            model.learn(after["task"][fresh][known], logs[known])
        if self.log.forget_old():
            self.log.rows["draw"] = self.draws.keep_only(self.log.rows["draw"], len(in_play))
        was = before["judged"]
        return bool(was.any() and (_outcomes(plan, before[was]) != _outcomes(plan, after[was])).any())

    def close(self) -> None:
        """No correction can matter any more, so only the sums are kept."""
        self.log, self.draws, self.amounts = RunLog(first=self.log.end), DrawTable(), bytearray()
        self.model, self.usual, self.settled = TaskMeans(), {}, self.log.end

    def _touched(self, start: int, stop: int) -> tuple[Rows, Records, Records]:
        """The rows that are due or corrected, with all that share their fate: as they are, and corrected."""
        log, rows = self.log, np.arange(start, stop)
        corrections = []
        for column, by_place in (("success", self.marks), ("score", self.scores)):
            if by_place:
                at, found = log.find(list(by_place))
                corrections.append((column, at, np.array(list(by_place.values()))[found]))
                rows = np.unique(np.concatenate([rows, at, log.followers(at)]))
        if self.has_keys and len(leaders := np.setdiff1d(log.leaders(rows), -1)):
            near = np.arange(max(0, leaders[0]), min(leaders[-1] + self.window + 1, log.end - log.first))
            rows = np.union1d(rows, near[np.isin(log.leaders(near), leaders)])
        before = log.rows[rows]
        after = before.copy()
        for column, at, values in corrections:
            after[column][rows.searchsorted(at)] = values
        return rows, before, after

    def _has_outcome(self, plan: Plan, rows: Rows, after: Records) -> Mask | bool:
        if not plan.by_score or not len(rows):
            return True
        anchors = after["anchor"].astype(np.intp) - 1 - self.log.first
        at = rows.searchsorted(anchors)
        scores = np.where(rows[at] == anchors, after["score"][at], self.log.rows["score"][np.maximum(anchors, 0)])
        has_outcome: Mask = ((anchors < 0) | ~np.isnan(scores)) & ~np.isnan(_outcomes(plan, after))
        return has_outcome

    def _bonuses(self, plan: Plan, tasks: NDArray[np.uint32], amounts: Floats) -> Floats:
        """An amount x is rated r / (r + x), where r is usual for the task."""
        bonuses = np.full(len(tasks), plan.usual_bonus)
        for measure, model in self.usual.items():
            if model.runs:
                amount = amounts[:, plan.measures.index(measure)] + _SMALLEST[measure]
                rating = 1.0 / (1.0 + amount * np.exp(-model.predict(tasks)))
                weight = plan.speed_weight if measure == DURATION else plan.cost_weight
                bonuses += weight * np.where(np.isnan(rating), 0.0, rating - USUAL)
        return bonuses


class _Units:
    """Groups rows by unit. Without sticky keys each row is its own."""

    def __init__(self, leaders: Rows, rows: Rows, has_keys: bool) -> None:
        self.firsts = np.flatnonzero(leaders == rows)
        self._group = rows[self.firsts].searchsorted(leaders) if has_keys else None

    def total(self, values: NDArray[np.generic]) -> Floats:
        floats = values.astype(float)
        return floats if self._group is None else np.bincount(self._group, floats, len(self.firsts)).astype(float)

    def mean(self, values: Floats) -> Floats:
        """Of those that are not NaN."""
        if self._group is None:
            return values
        known = ~np.isnan(values)
        counts = self.total(known)
        return self.total(np.where(known, values, 0.0)) / np.where(counts > 0, counts, np.nan)


def _outcomes(plan: Plan, records: Records) -> Floats:
    """NaN while a success waits for its score. A failure without one counts as 0, so crashes are never lost."""
    if not plan.by_score:
        return records["success"].astype(float)
    return np.where(np.isnan(records["score"]) & ~records["success"], 0.0, records["score"].astype(float))


def _enter(sums: Sums, plan: Plan, stakes: Stakes, units: _Units, records: Records, sign: int) -> None:
    outcomes = np.where(records["judged"], _outcomes(plan, records), np.nan)
    expected, scales = (records[name][units.firsts].astype(float) for name in ("expected", "scale"))
    residuals = np.stack(
        [units.mean(outcomes * records["bonus"]) - expected * plan.usual_bonus, units.mean(outcomes) - expected]
    )
    judged = ~np.isnan(residuals[0])
    successes = units.mean(records["success"].astype(float))
    sums.add_outcomes(stakes, successes, judged.astype(float), np.where(judged, residuals, 0.0), scales, sign)
