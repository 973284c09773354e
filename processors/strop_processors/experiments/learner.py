"""The learner that runs an agent's experiments, and applies, guards and rolls back their winners."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from strop_processors.experiments import allocation, requests, retrial, rows, trials
from strop_processors.experiments.adoption import adopt
from strop_processors.experiments.columns import drawn_in, scores_named, used_in
from strop_processors.experiments.experiment import Experiment, Thresholds
from strop_processors.experiments.gate import Gate
from strop_processors.experiments.intake import take_runs
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.proposals import open_proposals
from strop_processors.experiments.recorder import Recorder
from strop_processors.experiments.review import announce_weights, review
from strop_processors.experiments.state import ExperimentsState, Slot
from strop_processors.experiments.tables import strategies_of
from strop_processors.late_scores import Correction
from strop_processors.learner import Learner, Report
from strop_processors.patterns.learner import Patterns
from strop_processors.runs import Runs
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked
from strop_schemas.events.cycles import Tick
from strop_schemas.events.experiments import (
    ExperimentSet,
    ExperimentStarted,
    ExperimentStopped,
    ProposalApproved,
    RollbackRequested,
    Verdict,
)
from strop_schemas.events.policy import PolicySet
from strop_schemas.routing import describe, matches
from strop_schemas.rows import Row

if TYPE_CHECKING:
    from strop_processors.agent import Agent

_PATTERN_MERGES = 1_000


class Experiments(Learner[ExperimentsState]):
    """It takes a batch in stretches, each of which ends at the next event that may decide something."""

    name = "experiments"
    needs = (Patterns,)
    hears = ("pattern_merged",)

    def __init__(self, agent: "Agent", state: ExperimentsState) -> None:
        super().__init__(agent, state)
        self._recorder = Recorder(agent, state)
        self._gate = Gate(self._recorder)

    def learn(self, runs: Runs) -> None:
        if not self.state.slots or not (ends := _ends(runs)):
            self.state.history.add(runs)
            return
        start, last = ends
        steps = _Steps(runs)
        while start <= last:
            stop = self._next_stop(runs, steps, start, last)
            stretch = runs if (start, stop) == ends else runs.between(start, stop)
            self._take(stretch, steps, start, stop)
            self.agent.place = stop
            self._act(stretch)
            start = stop + 1

    def hear(self, decision: Decision) -> None:
        merges, survivor = self.state.pattern_merges, decision.evidence["into"]
        merges = {merged: survivor if into == decision.subject else into for merged, into in merges.items()}
        self.state.pattern_merges = dict(islice(merges.items(), len(merges) == _PATTERN_MERGES, None))
        self.state.pattern_merges[decision.subject] = survivor

    def check(self, event: Event) -> None:
        if isinstance(event, ExperimentStarted):
            requests.check_start(self.state, event)
        elif isinstance(event, ExperimentStopped):
            requests.slot_running(self.state, event.experiment)
        elif isinstance(event, ExperimentSet):
            requests.experiment_to_set(self.state, event)
        elif isinstance(event, Verdict):
            requests.candidate_for(self.state, event)
        elif isinstance(event, RollbackRequested):
            requests.slots_to_roll_back(self.state, event)

    def handle(self, event: Event | Correction) -> None:
        state, recorder = self.state, self._recorder
        if isinstance(event, Correction):
            self._mark(event)
        elif isinstance(event, ExperimentStarted):
            self._start(event)
        elif isinstance(event, ExperimentStopped):
            slot = requests.slot_running(state, event.experiment)
            recorder.end_all(slot, "stopped", _with_note("an operator stopped it", event), by=event.by)
        elif isinstance(event, ExperimentSet):
            self._set(event)
        elif isinstance(event, ProposalApproved):
            self._gate.apply(requests.candidate_for(state, event), event)
        elif isinstance(event, Verdict):
            self._gate.reject(requests.candidate_for(state, event), event)
        elif isinstance(event, RollbackRequested):
            self._roll_back(event)
        elif isinstance(event, Tick | PolicySet):
            if isinstance(event, Tick):
                state.cycle, state.automatic_applications = state.cycle + 1, 0
            for experiment in self._live():
                experiment.thresholds = Thresholds.of(experiment.plan, self.agent.policy)
                self._review(experiment)
        else:
            return
        self._follow_up()
        self._gate.reconsider()
        self._follow_up()
        recorder.stale_slots = dict.fromkeys(state.slots)

    def reports(self) -> Iterable[Report]:
        state, recorder, policy = self.state, self._recorder, self.agent.policy
        found: list[tuple[str, Row]] = []
        for slot in (state.slots[name] for name in recorder.stale_slots):
            found.append((slot.name, rows.strategy_row(slot, state)))
            if experiment := state.live(slot):
                found.append((experiment.name, rows.experiment_row(experiment, state, policy)))
            if slot.search:
                found.append((slot.search.plan.name, rows.search_row(slot.search, slot.experiment)))
            saving = [it.candidate for it in slot.applications if it.saving is not None]
            moving = [state.proposals.get((it.plan.name, it.name)) for it in saving]
            moving += [it for it in open_proposals(state) if it.candidate.plan.slot == slot.name]
            recorder.stale_proposals |= {it.proposal_id: it for it in moving if it}
        found += [(key, rows.proposal_row(it, state, policy)) for key, it in recorder.stale_proposals.items()]
        recorder.stale_slots, recorder.stale_proposals = {}, {}
        return [Report(row.KIND, key, row) for key, row in found]

    def standing(self) -> dict[str, Any]:
        slots = [self.state.served(slot) for slot in self.state.slots.values()]
        return {
            "experiments": {
                it.experiment.name: {"slot": it.slot, "weights": it.experiment.weights} for it in slots if it.experiment
            },
            "strategies": {it.slot: {"strategy": it.strategy, "config": it.config} for it in slots},
            "proposals": [proposal.proposal_id for proposal in open_proposals(self.state)],
        }

    def adopt(self, decisions: Sequence[Decision]) -> None:
        adopt(self._recorder, self._gate, decisions)

    def _live(self) -> list[Experiment]:
        return [experiment for slot in self.state.slots.values() if (experiment := self.state.live(slot))]

    def _listening(self) -> list[Experiment]:
        """Those that take runs, and the ended ones whose win a later score could still take away."""
        experiments = self.state.experiments.values()
        return [it for it in experiments if (it.plan.by_score and it.winners if it.result else not it.is_waiting)]

    def _next_stop(self, runs: Runs, steps: "_Steps", start: int, last: int) -> int:
        """The place of the next review or alarm, or else the batch's last."""
        stop = min([last, *(_nth(steps.of(it), start, it.wait, last) for it in self._listening())])
        for slot in self.state.slots.values():
            if slot.search:
                stop = min(stop, _nth(steps.naming(_names(slot)), start, max(1, slot.search.wait), last))
            if (live := self.state.live(slot)) and live.waits_until:
                stop = min(stop, _nth(runs.places, max(start, live.waits_until), 1, last))
        for slot in self.state.slots.values():
            if (guard := slot.guard) and guard.alarm is None and guard.place < stop:
                # It may get ahead of another slot's alarm, on which nothing in this slot depends.
                stretch, guard.place = runs.between(guard.place + 1, stop), stop
                guard.watch(stretch, slot.name, slot.serving, self.agent.policy.guard_runs, self.state.pattern_merges)
                self._recorder.stale_slots[slot.name] = None
        return min([stop, *(it.guard.alarm.place for it in self.state.slots.values() if it.guard and it.guard.alarm)])

    def _take(self, runs: Runs, steps: "_Steps", start: int, stop: int) -> None:
        state, stale = self.state, self._recorder.stale_slots
        state.history.add(runs)
        for experiment in self._listening():
            own = steps.of(experiment)
            if not (count := bisect_left(own, stop + 1) - bisect_left(own, start)):
                continue
            experiment.wait -= count
            stale[experiment.plan.slot] = None
            if not experiment.result:
                take_runs(experiment, runs, state.pattern_merges)
            experiment.sample.scores |= {run: score for _, run, score in _scores_for(experiment, runs)}
        for slot in state.slots.values():
            if slot.search:
                slot.search.take(runs, _names(slot))
                stale[slot.name] = None
            for application in slot.applications:
                if application.saving is not None:
                    where, used = application.candidate.plan.where, used_in(runs, slot.name)
                    application.runs += sum(matches(where, it) for it in used.contexts()) if where else len(used.rows)
                    stale[slot.name] = None

    def _act(self, runs: Runs) -> None:
        for slot in self.state.slots.values():
            if (guard := slot.guard) and guard.alarm and guard.alarm.place == self.agent.place:
                self._gate.answer(slot, guard, guard.alarm)
                self._follow_up()
            elif (live := self.state.live(slot)) and len(runs) and runs.places[-1] >= live.waits_until > 0:
                retrial.begin_drawing(self._recorder, live)
        for experiment in self._listening():
            if experiment.wait <= 0:
                self._review(experiment)
        for slot in self.state.slots.values():
            if slot.search and slot.search.wait <= 0:
                trials.review(self._recorder, slot, slot.search)
        self._follow_up()

    def _review(self, experiment: Experiment, *cause: str, **correction: Any) -> None:
        review(self._recorder, experiment, *cause, **correction)
        self._follow_up()
        self._gate.reconsider(experiment)
        self._follow_up()

    def _follow_up(self) -> None:
        while self._recorder.unheard:
            decision = self._recorder.unheard.popleft()
            self._gate.hear(decision)
            trials.hear(self._recorder, decision)

    def _start(self, event: ExperimentStarted) -> None:
        plan, slot = Plan.of(event, self.agent.policy), self.state.slots.get(event.slot)
        if slot:
            self._recorder.end_all(slot, "superseded", f"an operator started {plan.name}")
        challengers = ", ".join(name for name in plan.strategies if name != plan.baseline)
        summary = f"{plan.name} started: {challengers} against {plan.baseline}"
        summary += f", for each {' and '.join(plan.per)}" * bool(plan.per) + f", where {describe(plan.where)}" * bool(
            plan.where
        )
        self._recorder.start(plan, strategies_of(event, slot.serving if slot else None), summary, by=event.by)

    def _set(self, event: ExperimentSet) -> None:
        experiment = requests.experiment_to_set(self.state, event)
        before = experiment.weights
        experiment.allocation, experiment.declared, experiment.ramp, experiment.is_waiting = "fixed", None, None, False
        if event.weights:
            experiment.weights = allocation.normalised(event.weights)
        else:
            experiment.start_ramp(list(event.ramp))
        why = _with_note("an operator set it", event)
        announce_weights(self._recorder, experiment, "weights_set", before, why, by=event.by, ramp=event.ramp)

    def _roll_back(self, event: RollbackRequested) -> None:
        if experiment := requests.retrial_of(self.state, event):
            self._recorder.end(
                experiment, "stopped", _with_note("an operator made the rollback final", event), by=event.by
            )
            return
        for slot in requests.slots_to_roll_back(self.state, event):
            self._gate.roll_back(
                slot, "operator", _with_note("an operator asked for it", event), by=event.by, note=event.note
            )

    def _mark(self, correction: Correction) -> None:
        mark = correction.event
        if not isinstance(mark, RunMarked) or correction.run_place is None:
            return
        for experiment in list(self.state.experiments.values()):
            if len(experiment.sample.log.find([correction.run_place])[0]):
                experiment.sample.marks[correction.run_place] = mark.success
                self._review(experiment, f"run {mark.run_id} corrected", corrected_run=mark.run_id, by=mark.by)


class _Steps:
    """For one batch: the places of the runs and scores that bring each experiment's next review nearer."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._found: dict[object, list[int]] = {}

    def naming(self, experiments: tuple[str, ...]) -> list[int]:
        if experiments not in self._found:
            rows = drawn_in(self._runs, experiments).rows.tolist()
            self._found[experiments] = list(map(self._runs.places.__getitem__, rows))
        return self._found[experiments]

    def of(self, experiment: Experiment) -> list[int]:
        if (key := (experiment.name, experiment.ended_place)) not in self._found:
            runs = [] if experiment.result else self.naming((experiment.name,))
            self._found[key] = sorted(runs + [place for place, _, _ in _scores_for(experiment, self._runs)])
        return self._found[key]


def _scores_for(experiment: Experiment, runs: Runs) -> list[tuple[int, int, float]]:
    """Once it has ended, only a run's second score counts: a first is as late as a new run would be."""
    if not experiment.plan.by_score:
        return []
    scores = scores_named(runs, experiment.plan.score_name, since=experiment.started_place)
    if experiment.result and scores:
        log = experiment.sample.log
        at, found = log.find([run for _, run, _ in scores])
        found[found] = ~np.isnan(log.rows["score"][at])
        return [score for score, is_second in zip(scores, found.tolist(), strict=True) if is_second]
    return scores


def _ends(runs: Runs) -> tuple[int, int] | None:
    places = [*runs.places[:1], *runs.places[-1:], *runs.scores.places[:1].tolist(), *runs.scores.places[-1:].tolist()]
    return (min(places), max(places)) if places else None


def _nth(places: Sequence[int], start: int, count: int, default: int) -> int:
    at = bisect_left(places, start) + count - 1
    return places[at] if at < len(places) else default


def _names(slot: Slot) -> tuple[str, ...]:
    return tuple(name for name in (slot.live_name, slot.experiment) if name)


def _with_note(words: str, event: Event) -> str:
    return f"{words} ({event.note})" if event.note else words
