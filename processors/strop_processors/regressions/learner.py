"""The learner that says when an agent got worse, and keeps saying so until it recovers or an operator accepts it."""

from collections.abc import Sequence
from math import sqrt
from statistics import median_low
from typing import Any

import numpy as np
from msgspec import Struct, convert
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from strop_processors.late_scores import Correction
from strop_processors.learner import Findings, Learner, Report
from strop_processors.patterns.learner import Patterns
from strop_processors.recent_runs import newest
from strop_processors.regressions.factors import factors_of
from strop_processors.regressions.measures import (
    COST,
    DURATION,
    SUCCESS,
    scale_of,
    score_measure,
)
from strop_processors.regressions.scores import first_scores
from strop_processors.regressions.series import (
    BLOCK,
    CHANGE_EVIDENCE,
    RECOVERY_EVIDENCE,
    WARM_UP,
    WINDOW,
    Points,
    Series,
    Shift,
)
from strop_processors.regressions.wording import name_of, shown, summary_of
from strop_processors.runs import Runs
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked
from strop_schemas.events.regressions import RegressionAccepted
from strop_schemas.rows.cycles import Trend
from strop_schemas.rows.regressions import Factor, RegressionRow
from strop_schemas.run import Run

DETECTED, RECOVERED, ACCEPTED = "regression_detected", "regression_recovered", "regression_accepted"
IMPROVED = "improvement_detected"

_OF_RUNS = (SUCCESS, COST, DURATION)
# Of differently named scores, the first so many are watched.
MOST_SCORES = 8
_CURRENT_RUNS, _MIX_RUNS = 200, 500
_RUNS_FOR_A_TREND = 100
_TEMPLATES, _TEMPLATE_CHARS = 200, 70
# How many places out of order a judge may score runs. Older runs say nothing of how the agent does now.
_SCORE_DISORDER = 5_000

History = list[tuple[Run, Findings]]


class RegressionsState(Struct):
    series: dict[str, Series] = {}
    # By measure. One that was found while older history was folded again has no decision yet.
    open: dict[str, RegressionRow] = {}
    # Runs wait here while they are too few to show anything, since numpy is slow on a few at a time.
    backlog: list[tuple[int, int, bool, float, float]] = []
    runs_to_next_look: int = WARM_UP + BLOCK
    # Of the latest patterns to be reported, by id.
    templates: dict[str, str] = {}
    improved_at: int | None = None
    # For each kind of score, the place of the latest run that has one.
    scored_until: dict[str, int] = {}


class Regressions(Learner[RegressionsState]):
    name = "regressions"
    needs = (Patterns,)
    hears = ("pattern_detected", "rules_changed")

    def learn(self, runs: Runs) -> None:
        state = self.state
        if len(state.backlog) + len(runs) < state.runs_to_next_look:
            columns = runs.keys("task"), runs.success, runs.numbers(COST), runs.numbers(DURATION)
            state.backlog += zip(runs.places, *(column.tolist() for column in columns), strict=True)
        else:
            self._catch_up()
            places = np.fromiter(runs.places, np.int64, len(runs))
            self._add_runs(places, runs.keys("task"), runs.success, runs.numbers(COST), runs.numbers(DURATION))
        if runs.scores or runs.has("score").any() or runs.has("scores").any():
            self._add_scores(runs)

    def check(self, event: Event) -> None:
        if isinstance(event, RegressionAccepted) and not self._accepted_by(event):
            raise BadEvent(f"the agent has no open regression{f' of {event.measure}' if event.measure else ''}")

    def handle(self, event: Event | Correction) -> None:
        series = self.state.series
        if isinstance(event, RegressionAccepted):
            for measure in self._accepted_by(event):
                level = self._as_it_stands(measure).current
                if measure in series:
                    series[measure].accept()
                summary = f"{name_of(measure)} is now {shown(measure, level)}, which an operator has accepted"
                self._close(ACCEPTED, measure, summary, {"level": level, "by": event.by, "note": event.note})
        elif isinstance(event, Correction) and isinstance(event.event, RunMarked):
            self._catch_up()
            if SUCCESS in series:
                series[SUCCESS].amend(event.run_place or 0, 1.0 - event.event.success)

    def hear(self, decision: Decision) -> None:
        state = self.state
        if decision.kind == "pattern_detected":
            text = " ".join(decision.evidence["template"].split())
            state.templates[decision.subject] = text[:_TEMPLATE_CHARS] + "…" * (len(text) > _TEMPLATE_CHARS)
            state.templates = newest(state.templates, _TEMPLATES)
            return
        # The rules changed, and these began before that.
        for measure in [measure for measure, row in state.open.items() if not row.decision_id]:
            self._announce(measure, self._as_it_stands(measure), {})

    def reports(self) -> list[Report]:
        return [Report(RegressionRow.KIND, measure, self._as_it_stands(measure)) for measure in self.state.open]

    def standing(self) -> dict[str, Any]:
        return {"regressions": sorted(measure for measure, row in self.state.open.items() if row.decision_id)}

    def adopt(self, decisions: Sequence[Decision]) -> None:
        latest = {it.subject: it for it in decisions if it.kind in (DETECTED, RECOVERED, ACCEPTED)}
        for row in self.state.open.values():
            row.decision_id = ""
        for measure, it in latest.items():
            if it.kind == DETECTED:
                recorded = {"decision_id": it.decision_id, "summary": "", "current": it.evidence["observed"]}
                self.state.open[measure] = convert(it.evidence | recorded, RegressionRow)

    def trend(self) -> Trend | None:
        """None while there are too few runs to tell."""
        state = self.state
        if state.open:
            return "declining"
        if state.improved_at is not None and self.agent.place - state.improved_at < WINDOW:
            return "improving"
        series = state.series.get(SUCCESS)
        return "stable" if series and (series.seen >= _RUNS_FOR_A_TREND or len(series.settled.tasks)) else None

    def task_mix_effect(self) -> float:
        """How much the latest runs' tasks alone move the success rate. 0 unless that is beyond chance."""
        if (series := self.state.series.get(SUCCESS)) is None or not series.noise:
            return 0.0
        _, expected, runs = series.recent(_MIX_RUNS)
        return series.mean - expected if runs and abs(series.mean - expected) > 2 / sqrt(runs) else 0.0

    def _catch_up(self) -> None:
        if backlog := self.state.backlog:
            self.state.backlog = []
            places, tasks, *values = zip(*backlog, strict=True)
            self._add_runs(np.array(places), np.array(tasks, np.uint64), *np.array(values, float))

    def _add_runs(self, places: NDArray[np.int64], tasks: NDArray[np.uint64], *columns: NDArray[Any]) -> None:
        state = self.state
        for measure, values in zip(_OF_RUNS, columns, strict=True):
            self._add(measure, values, tasks, places, places)
        looks = (state.series[it].runs_to_next_look if it in state.series else WARM_UP + BLOCK for it in _OF_RUNS)
        state.runs_to_next_look = min(looks)

    def _add_scores(self, runs: Runs) -> None:
        until, scores = self.state.scored_until, {score_measure(name): it for name, it in first_scores(runs).items()}
        for measure in scores:
            if len(until) < MOST_SCORES:
                until.setdefault(measure, 0)
        # Decisions at one place keep this order, which must not depend on the batch.
        for measure in sorted(scores.keys() & until.keys()):
            arrivals, places, tasks, values = scores[measure]
            latest = np.maximum(np.maximum.accumulate(places), until[measure])
            until[measure], is_recent = int(latest[-1]), places + _SCORE_DISORDER > latest
            self._add(measure, values[is_recent], tasks[is_recent], places[is_recent], arrivals[is_recent])

    def _add(
        self, measure: str, values: NDArray[Any], tasks: NDArray[Any], places: NDArray[Any], arrivals: NDArray[Any]
    ) -> None:
        scale = scale_of(measure)
        losses = scale.losses(values)
        if scale.is_amount and (missing := np.isnan(losses)).any():
            losses, tasks, places, arrivals = losses[~missing], tasks[~missing], places[~missing], arrivals[~missing]
        if not len(losses):
            return
        series = self.state.series.get(measure) or self.state.series.setdefault(measure, Series())
        points = Points(losses.astype(np.float32), tasks.astype(np.uint32), places)
        for shift in series.add(points, scale, scale.least_change(self.agent.policy)):
            self.agent.place = int(arrivals[-1 - series.waiting])
            history = list(self.agent.history())
            if shift.kind != "recovered" and _is_backfill(history, shift.since_place):
                series.discard(shift)
            else:
                self._decide(measure, shift, history)
                series.follow(shift)

    def _decide(self, measure: str, shift: Shift, history: History) -> None:
        scale, is_worse = scale_of(measure), shift.kind == "worsened"
        first = next((run for run, findings in history if findings.place == shift.since_place), None)
        losses = self.state.series[measure].losses_at(findings.place for _, findings in history)
        factors = factors_of(history, shift.since_place, losses if is_worse else -losses)
        row = RegressionRow(
            decision_id="",
            summary="",
            expected=scale.value(shift.expected),
            observed=scale.value(shift.observed),
            runs=shift.runs,
            current=scale.value(shift.observed),
            since_place=shift.since_place,
            since_run_id=first.run_id if first else None,
            since_time=first.timestamp if first else None,
            factors=self._named([it for it in factors if is_worse or it.kind != "pattern"]),
            new_task_share=shift.new_task_share,
        )
        needed = RECOVERY_EVIDENCE if shift.kind == "recovered" else CHANGE_EVIDENCE
        test = {"statistic": shift.evidence, "threshold": needed}
        if is_worse:
            self._announce(measure, row, test)
        elif shift.kind == "recovered":
            levels = f"{shown(measure, row.observed)}, against a usual {shown(measure, row.expected)}"
            self._close(RECOVERED, measure, f"{name_of(measure)} is back at {levels}", _evidence(measure, row) | test)
        else:
            self.agent.decide(IMPROVED, measure, summary_of(measure, row), _evidence(measure, row) | test)
            if not scale.is_amount:
                self.state.improved_at = max(self.state.improved_at or 0, self.agent.place)

    def _announce(self, measure: str, row: RegressionRow, test: dict[str, Any]) -> None:
        decision = self.agent.decide(DETECTED, measure, summary_of(measure, row), _evidence(measure, row) | test)
        self.state.open[measure] = replace(row, decision_id=decision.decision_id)

    def _as_it_stands(self, measure: str) -> RegressionRow:
        """The few runs that showed a regression were picked for being bad. All the runs since give its true size."""
        scale, row = scale_of(measure), self.state.open[measure]
        row = replace(row, factors=self._named(row.factors))
        if (series := self.state.series.get(measure)) and series.announced and series.seen > row.runs + BLOCK:
            observed, expected, row.runs = series.recent(series.seen)
            row.observed, row.expected = scale.value(observed), scale.value(expected)
            row.current = scale.value(series.recent(_CURRENT_RUNS)[0])
        kept, usual = (row.expected, row.current) if scale.is_amount else (row.current, row.expected)
        row.summary, row.severity = summary_of(measure, row), max(0.0, 1.0 - kept / usual) if usual else 0.0
        return row

    def _named(self, factors: list[Factor]) -> list[Factor]:
        templates = self.state.templates
        return [
            replace(it, template=templates.get(it.value, it.template)) if it.kind == "pattern" else it for it in factors
        ]

    def _close(self, kind: str, measure: str, summary: str, evidence: dict[str, Any]) -> None:
        self.agent.decide(kind, measure, summary, evidence | {"ends": self.state.open.pop(measure).decision_id})
        self.agent.report(RegressionRow.KIND, measure, None)

    def _accepted_by(self, event: RegressionAccepted) -> list[str]:
        return sorted(measure for measure in self.state.open if event.measure in (None, measure))


def _is_backfill(history: History, since_place: int) -> bool:
    """Whether the runs of a change are dated before the earlier ones, as in a file that begins with the newest."""
    dated = [(run.timestamp, findings.place) for run, findings in history if run.timestamp]
    since = [time for time, place in dated if place >= since_place]
    before = sorted(time for time, place in dated if place < since_place)
    return bool(since and before) and median_low(since) < before[len(before) // 4]


def _evidence(measure: str, row: RegressionRow) -> dict[str, Any]:
    facts = {
        name: it for name, it in asdict(row).items() if name not in ("decision_id", "summary", "current", "severity")
    }
    return {"measure": measure, **facts}
