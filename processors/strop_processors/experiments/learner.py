"""The learner that runs an agent's experiments."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from strop_processors.experiments.adoption import adopt_experiments
from strop_processors.experiments.arbiter import Arbiter
from strop_processors.experiments.expectations import Expectations, task_key
from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.report import experiment_row
from strop_processors.experiments.slots import MAX_SLOTS, Cycle
from strop_processors.learner import Findings, Learner, Report
from strop_processors.outcomes.usual_amount import USUAL
from strop_processors.recent_runs import newest
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.cycles import Tick
from strop_schemas.events.experiments import ExperimentStarted, ExperimentStopped
from strop_schemas.events.policy import PolicySet
from strop_schemas.run import Assignment, Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

# Of experiments that have ended, this many keep their evidence for marks, and this many keep their name.
ENDED_EXPERIMENTS = 8
USED_NAMES = 10_000


class Experiments(Learner):
    """Its models learn from every run, so an experiment starts out knowing which tasks are hard."""

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.expectations = Expectations()
        self.arbiter = Arbiter(agent)
        self.experiments: dict[str, Experiment] = {}
        self.used_names: dict[str, None] = {}
        self._live: dict[str, Experiment] = {}
        self._weighs_cost = False
        self._reported_place = self._deferred_place = 0

    def live(self) -> list[Experiment]:
        return [slot.experiment for slot in self.arbiter.slots.values() if slot.experiment]

    def catch_up(self) -> None:
        """Bring the expectations up to the present run."""
        self.expectations.catch_up(self.agent.recent_runs, max(0, self._deferred_place - self.agent.place))

    def skim(self, runs: Sequence[Run]) -> bool:
        if not self._live:
            self.expectations.defer(runs)
            self._deferred_place = self.agent.place + len(runs)
        return not self._live

    def learn(self, run: Run, findings: Findings) -> None:
        expectations = self.expectations
        if not self._live:
            expectations.defer([run])
            return
        task, successes = task_key(run.task), expectations.successes
        mean = successes.mean
        expected = successes.learn(task, 1.0 if run.success else 0.0)
        speed = USUAL if run.duration_ms is None else expectations.durations.learn(task, run.duration_ms)
        thrift = (
            USUAL if not self._weighs_cost or run.cost_usd is None else expectations.costs.learn(task, run.cost_usd)
        )
        for drawn in (run,) if run.other_slots is None else _randomised(run):
            experiment = self._live.get(drawn.experiment or "")
            if experiment is None:
                continue
            sample, bonus = experiment.sample, experiment.plan.bonus(speed, thrift)
            if sample.by_score:
                draw = sample.add(run, drawn, expectations.scores.predict(task), expectations.scores.mean, bonus)
            else:
                draw = sample.add(run, drawn, expected, mean, bonus)
            if sample.runs >= experiment.next_review or (draw is not None and experiment.has_new_winner(draw)):
                self.arbiter.review(experiment)
        if run.score is not None:
            expectations.scores.learn(task, run.score)

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        # A first score is new evidence, not a correction: after the end it is as late as a new run.
        first_score = isinstance(event, RunScored) and before.score is None
        task, expectations = task_key(before.task), self.expectations
        for drawn in _randomised(before):
            experiment = (self._live if first_score else self.experiments).get(drawn.experiment or "")
            if experiment is None or (isinstance(event, RunScored) and not experiment.sample.by_score):
                continue
            winners = [arm for arm in experiment.challengers if arm.status == "won" and not first_score]
            evidence_before = [experiment.win_evidence(arm) for arm in winners]
            model = expectations.scores if experiment.sample.by_score else expectations.successes
            expected = model.predict(task) if self.agent.recent_runs.age(before.run_id) is None else None
            if experiment.sample.correct(before, after, drawn, expected) is None:
                continue
            for arm, evidence in zip(winners, evidence_before, strict=True):
                self.arbiter.reexamine(experiment, arm, evidence, before.run_id, event.by)
            if experiment.result:
                self.arbiter.report(experiment)
            else:
                self.arbiter.review(experiment)
        if first_score and self._live and after.score is not None:
            expectations.scores.learn(task, after.score)

    def hear(self, decision: Decision) -> None:
        if decision.kind in ("experiment_started", "experiment_ended"):
            self._index_live()

    def check(self, event: Event) -> None:
        if isinstance(event, ExperimentStarted):
            slot = self.arbiter.slots.get(event.slot)
            if event.experiment in self.used_names:
                raise BadEvent(f"the name {event.experiment!r} was already used for an experiment: choose a new one")
            if slot and slot.experiment:
                raise BadEvent(
                    f"slot {event.slot!r} already runs the experiment {slot.experiment.name!r}: stop it first"
                )
            if not slot and len(self.arbiter.slots) == MAX_SLOTS:
                raise BadEvent(f"an agent may have {MAX_SLOTS} slots")
        elif isinstance(event, ExperimentStopped) and all(it.name != event.experiment for it in self.live()):
            state = "has already ended" if event.experiment in self.used_names else "was never started"
            raise BadEvent(f"the experiment {event.experiment!r} {state}")

    def handle(self, event: Event) -> None:
        if isinstance(event, ExperimentStarted):
            self._start(event)
        elif isinstance(event, ExperimentStopped):
            reason = "an operator stopped it" + (f" ({event.note})" if event.note else "")
            self.arbiter.end(self.experiments[event.experiment], "stopped", reason, by=event.by)
        elif isinstance(event, Tick):
            self.arbiter.cycle = Cycle(self.arbiter.cycle.number + 1)
        elif isinstance(event, PolicySet):
            for experiment in self.live():
                experiment.obey(self.agent.policy)
                self.arbiter.review(experiment)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        adopt_experiments(decisions, self.arbiter, self.experiments)
        self.used_names = dict.fromkeys(it.subject for it in decisions if it.kind == "experiment_started")
        self._forget_old_experiments()
        self._index_live()
        self._reported_place = 0

    def standing(self) -> dict[str, Any]:
        return {"experiments": {it.name: {"slot": it.plan.slot, "weights": it.weights} for it in self.live()}}

    def reports(self) -> Iterable[Report]:
        if self._reported_place == self.agent.place:
            return ()
        self._reported_place = self.agent.place
        return [Report("experiment", it.name, experiment_row(it, self.arbiter.cycle)) for it in self.live()]

    def footprint(self) -> int:
        samples = sum(experiment.sample.footprint() for experiment in self.experiments.values())
        return samples + self.expectations.footprint() + 130 * len(self.used_names)

    def _start(self, event: ExperimentStarted) -> None:
        slot, policy = self.arbiter.slots.get(event.slot), self.agent.policy
        inherited = {slot.strategy: slot.config} if slot and slot.strategy == event.baseline else {}
        experiment = Experiment(Plan.of(event, policy), inherited | event.configs, policy)
        self.experiments[experiment.name] = experiment
        self.used_names[experiment.name] = None
        self._forget_old_experiments()
        self.arbiter.start(experiment, event.by)

    def _index_live(self) -> None:
        self._live = {experiment.name: experiment for experiment in self.live()}
        self._weighs_cost = any(experiment.plan.cost_weight for experiment in self._live.values())
        if self._live:
            self.catch_up()

    def _forget_old_experiments(self) -> None:
        ended = sorted((it for it in self.experiments.values() if it.result), key=lambda it: it.ended_seq)
        for experiment in ended[:-ENDED_EXPERIMENTS]:
            del self.experiments[experiment.name]
        if len(self.used_names) > 2 * USED_NAMES:
            self.used_names = newest(self.used_names, USED_NAMES) | dict.fromkeys(self.experiments)


def _randomised(run: Run) -> Iterable[Run | Assignment]:
    """One draw for each experiment that the run names: naming one twice must not count the run twice."""
    draws: dict[str, Run | Assignment] = {}
    for drawn in (run, *(run.other_slots or ())):
        if drawn.experiment is not None:
            draws.setdefault(drawn.experiment, drawn)
    return draws.values()
