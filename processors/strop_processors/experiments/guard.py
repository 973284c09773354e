"""Watches a strategy after it is applied."""

from collections.abc import Iterable, Sequence
from itertools import islice, repeat
from math import copysign, log, sqrt
from operator import eq
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from strop_processors.experiments import guardrails
from strop_processors.experiments.columns import Merges, amounts_of, scores_named, scores_of, used_in
from strop_processors.experiments.guardrails import Reading
from strop_processors.experiments.plan import Guardrail, Plan
from strop_processors.experiments.run_log import KEPT_RUNS
from strop_processors.experiments.sums import Totals
from strop_processors.outcomes.mean import Mean, evidence_of
from strop_processors.outcomes.task_means import TaskMeans
from strop_processors.runs import Runs
from strop_schemas.routing import matches
from strop_schemas.strategies import Strategy

DROP = 0.12
ALARM = 13.5
# The model learns a block of runs once this many more have come.
LAG, _BLOCK = 150, 100
_VARIANCE_FLOOR = 0.03
_MEMORY = 500.0
_MIX_MEMORY = 10.0
_USUAL_VARIANCE = 0.15
# No run moves the watch on an amount by more, so that neither a few outliers nor a slow minute raise the alarm.
_LARGEST_STEP = 0.5
_SURE = log(1_000)
_WAITING_RUNS = 100_000


class Alarm(Struct):
    place: int
    # None when the watch is over with nothing found.
    reason: str | None
    figures: dict[str, Any]


class Stretch(Struct):
    """The latest runs, such as those since a CUSUM last stood at zero."""

    since_place: int = 0
    runs: int = 0
    observed: float = 0.0
    expected: float = 0.0

    def figures(self, measure: str, statistic: float, runs_watched: int) -> dict[str, Any]:
        return {
            "measure": measure,
            "statistic": statistic,
            "threshold": ALARM,
            "runs_watched": runs_watched,
            "since_place": self.since_place,
            "recent_runs": self.runs,
            "observed": self.observed / max(self.runs, 1),
            "expected": self.expected / max(self.runs, 1),
        }


class OutcomeWatch(Struct):
    """Page's CUSUM for a fall of DROP below what each run's task leads one to expect.

    C = max(0, C + DROP / (variance + 0.03) * (expected - outcome - DROP / 2)), and the alarm is C > ALARM. The
    expectation learns late, so it follows slow drift but cannot absorb a fall before that is noticed. The variance is
    that of the lagged shortfalls, raised at once when the tasks turn less predictable.
    """

    measure: str
    model: TaskMeans
    level: float
    variance: float
    variance_runs: float
    # Means of expected * (1 - expected), over the last few runs and over the long run.
    spread: float
    usual_spread: float
    stretch: Stretch
    statistic: float = 0.0
    runs: int = 0
    # The place, task, outcome and shortfall of each run that the model has yet to learn.
    lagging: list[tuple[int, int, float, float]] = []

    @classmethod
    def of(cls, measure: str, model: TaskMeans, record: Totals | None) -> "OutcomeWatch":
        """`record` is the strategy's in its experiment."""
        count, residuals, squares = (record.judged, record.residuals, record.squared_residuals) if record else (0, 0, 0)
        # A model that flatters the strategy would raise a false alarm. Its lead is not trusted: winners were lucky.
        level, variance = min(0.0, residuals / (count + 1)), (_USUAL_VARIANCE + squares) / (count + 1)
        return cls(measure, model, level, variance, min(_MEMORY, count + 21.0), variance, variance, Stretch())

    def watch(self, seen: Sequence[tuple[int, int, int, float]]) -> Alarm | None:
        """For each outcome: the place at which it came, its run's place, its task, and the outcome."""
        start = 0
        while block := seen[start : (start := start + LAG + _BLOCK - len(self.lagging))]:
            predictions = self.model.predict(np.array([it[2] for it in block], np.uint64)).clip(0.0, 1.0)
            for (place, run_place, task, outcome), prediction in zip(block, predictions.tolist(), strict=True):
                if self._step(run_place, task, outcome, prediction) > ALARM:
                    return self._alarm(place)
            if len(self.lagging) == LAG + _BLOCK:
                self._learn_block()
        return None

    def figures(self) -> dict[str, Any]:
        return self.stretch.figures(self.measure, self.statistic, self.runs)

    def _step(self, place: int, task: int, outcome: float, prediction: float) -> float:
        self.spread += (prediction * (1.0 - prediction) - self.spread) / _MIX_MEMORY
        self.usual_spread += (self.spread - self.usual_spread) / (2 * _MEMORY)
        shortfall = prediction + self.level - outcome
        self.runs += 1
        self.lagging.append((place, task, outcome, shortfall))
        variance = self.variance + max(0.0, self.spread - self.usual_spread)
        statistic = self.statistic + DROP / (variance + _VARIANCE_FLOOR) * (shortfall - DROP / 2)
        if statistic > 0.0:
            self.stretch = _extended(self.stretch if self.statistic else None, place, outcome, outcome + shortfall)
        self.statistic = statistic if statistic > 0.0 else 0.0
        return self.statistic

    def _learn_block(self) -> None:
        _, keys, values, shortfalls = zip(*self.lagging[:_BLOCK], strict=True)
        del self.lagging[:_BLOCK]
        tasks, outcomes = np.array(keys, np.uint64), np.array(values)
        self.level += (float((outcomes - self.model.predict(tasks)).mean()) - self.level) * _BLOCK / _MEMORY
        self.model.learn(tasks, outcomes)
        self.variance_runs = min(_MEMORY, self.variance_runs + _BLOCK)
        self.variance += (float(np.square(shortfalls).mean()) - self.variance) * _BLOCK / self.variance_runs

    def _fall(self) -> Stretch:
        """The latest runs that most likely have another mean. The CUSUM may have left zero by chance, well before."""
        suffix, suffixes = None, [self.stretch]
        for place, _, outcome, shortfall in reversed(self.lagging[-self.stretch.runs :]):
            suffixes.append(suffix := _extended(suffix and replace(suffix), place, outcome, outcome + shortfall))
        return max(suffixes, key=lambda it: (it.expected - it.observed) / sqrt(it.runs))

    def _alarm(self, place: int) -> Alarm:
        self.stretch = self._fall()
        figures = self.figures()
        figures["expected"] = min(1.0, figures["expected"])
        reason = (
            f"its {self.measure} over the last {self.stretch.runs:,} runs was {figures['observed']:.0%}, "
            f"where {figures['expected']:.0%} was expected on those tasks"
        )
        return Alarm(place, reason, figures)


class AmountWatch(Struct):
    """A CUSUM for a sudden move past a limit, and a test of the whole mean for a small or a rare excess."""

    # Not a relative one.
    limit: Guardrail
    deviation: float
    stretch: Stretch
    whole: Stretch
    squares: float = 0.0
    statistic: float = 0.0

    @classmethod
    def of(cls, reading: Reading) -> "AmountWatch | None":
        """The policy's factor applies to the dearer of the strategy and the baseline, so an approved price stands."""
        guardrail, own, limit = reading.guardrail, reading.own.value, reading.limit
        if own is None or limit is None:
            return None
        side, error = 1 if guardrail.is_upper else -1, sqrt(reading.own.variance())
        if guardrail.from_policy:
            limit = max(limit, guardrail.bound * (own + 2 * error))
        elif side * (own - limit) > 0:
            # It was approved in spite of this limit.
            limit = own + side * (abs(own) / 2 + 2 * error)
        if not (deviation := max(error * sqrt(reading.own.runs), abs(limit) / 4)):
            return None
        return cls(
            Guardrail(guardrail.measure, limit, guardrail.is_upper, relative=False), deviation, Stretch(), Stretch()
        )

    def watch(self, seen: Iterable[tuple[int, float]]) -> Alarm | None:
        side, limit = 1 if self.limit.is_upper else -1, self.limit.bound
        for place, value in seen:
            if value != value:
                continue
            step = (side * (value - limit) / self.deviation - 0.25) / 2
            if not -_LARGEST_STEP <= step <= _LARGEST_STEP:
                step = copysign(_LARGEST_STEP, step)
            if (statistic := self.statistic + step) > 0.0:
                self.stretch = _extended(self.stretch if self.statistic else None, place, value, limit)
            self.statistic = statistic if statistic > 0.0 else 0.0
            self.whole = _extended(self.whole if self.whole.runs else None, place, value, limit)
            self.squares += value * value
            if statistic > ALARM:
                return self._alarm(place, self.stretch, statistic, ALARM)
            if self.whole.runs % _BLOCK == 0 and (evidence := self._evidence(side)) > _SURE:
                return self._alarm(place, self.whole, evidence, _SURE)
        return None

    def _evidence(self, side: int) -> float:
        runs, total = self.whole.runs, self.whole.observed
        variance = Mean(runs, total, runs, total, self.squares).variance()
        return min(1e9, evidence_of(side * (total / runs - self.limit.bound), variance, runs))

    def _alarm(self, place: int, stretch: Stretch, statistic: float, threshold: float) -> Alarm:
        measure = self.limit.measure
        figures = stretch.figures(measure, statistic, self.whole.runs) | {"threshold": threshold}
        reason = (
            f"its {guardrails.noun(measure)} over the last {stretch.runs:,} runs was "
            f"{guardrails.amount(measure, figures['observed'])}, "
            f"where it may be {guardrails.bound_in_words(self.limit)}"
        )
        return Alarm(place, reason, figures)


def _extended(stretch: Stretch | None, place: int, observed: float, expected: float) -> Stretch:
    stretch = stretch or Stretch(place)
    stretch.runs += 1
    stretch.observed += observed
    stretch.expected += expected
    if place < stretch.since_place:
        stretch.since_place = place
    return stretch


class Guard(Struct):
    """Success is always watched; scores too if the experiment judged by them, and each amount that had a guardrail."""

    plan: Plan
    # It has seen the events up to here.
    place: int
    successes: OutcomeWatch
    scores: OutcomeWatch | None = None
    amounts: list[AmountWatch] = []
    # The tasks of its runs that have no score yet, by place.
    waiting: dict[int, int] = {}
    # The place of the last run that it has to watch, once that has come.
    last_place: int | None = None
    alarm: Alarm | None = None

    @property
    def level(self) -> float:
        """It rolls back at 1."""
        return max(watch.statistic for watch in (self.successes, self.scores, *self.amounts) if watch) / ALARM

    def watch(self, runs: Runs, slot: str, strategy: Strategy, guard_runs: int, merges: Merges) -> None:
        """Sets `alarm` at the first event that calls for a rollback, or that ends the watch."""
        used = used_in(runs, slot)
        names = map(strategy.name_for, used.contexts()) if strategy.routing else repeat(strategy.name)
        used = used.where(list(map(eq, used.values("strategy"), names)))
        if self.plan.where:
            used = used.where([matches(self.plan.where, context) for context in used.contexts()])
        # Scores may come long after the last run.
        left = max(1, guard_runs + (KEPT_RUNS if self.scores else 0) - self.successes.runs)
        places = list(map(runs.places.__getitem__, (at := used.rows[:left]).tolist()))
        if self.last_place is None and len(places) >= (due := max(1, guard_runs - self.successes.runs)):
            self.last_place = places[due - 1]
        tasks, outcomes = runs.keys("task")[at].tolist(), runs.success[at].astype(float).tolist()
        alarms = [self.successes.watch(list(zip(places, places, tasks, outcomes, strict=True)))]
        for watch in self.amounts:
            values = amounts_of(runs, at, watch.limit.measure, merges).tolist()
            alarms.append(watch.watch(zip(places, values, strict=True)))
        end = places[-1] if len(places) == left else None
        if self.scores:
            inline = scores_of(runs, at, self.plan.score_name)
            seen, last = self._scores(runs, zip(places, tasks, inline, strict=True))
            alarms.append(self.scores.watch(seen))
            end = min(filter(None, (end, last)), default=None)
        if end:
            alarms.append(Alarm(end, None, {}))
        self.alarm = min(filter(None, alarms), key=lambda alarm: alarm.place, default=None)

    def _scores(
        self, runs: Runs, own: Iterable[tuple[int, int, float | None]]
    ) -> tuple[list[tuple[int, int, int, float]], int | None]:
        """Each run's first score, in the order in which they came; and where the scores reach the last run."""
        events: list[tuple[int, int, int | None, float | None]] = [(at, at, task, score) for at, task, score in own]
        events += [(at, run, None, score) for at, run, score in scores_named(runs, self.plan.score_name, 0)]
        seen = []
        for place, run_place, task, score in sorted(events, key=lambda event: event[0]):
            is_last = self.last_place is not None and run_place >= self.last_place
            if score is not None and (task := self.waiting.pop(run_place, task)) is not None:
                seen.append((place, run_place, task, score))
            if score is not None and is_last:
                return seen, place
            if score is None and task is not None and not is_last:
                self.waiting[place] = task
                if len(self.waiting) == 2 * _WAITING_RUNS:
                    self.waiting = dict(islice(self.waiting.items(), _WAITING_RUNS, None))
        return seen, None
