"""The learner that decides what becomes of a win."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from strop_processors.experiments.arbiter import REVIEW_RUNS
from strop_processors.experiments.checks import blockers
from strop_processors.experiments.expectations import task_key
from strop_processors.experiments.learner import Experiments
from strop_processors.gate.actions import Actions
from strop_processors.gate.docket import Docket
from strop_processors.gate.guard import Guard
from strop_processors.gate.report import proposal_row, strategy_row
from strop_processors.gate.requests import applications_to_undo, check_baseline, proposal_for
from strop_processors.learner import Findings, Learner, Report
from strop_processors.outcomes.rate import evidence_above
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.experiments import (
    ExperimentStarted,
    ProposalApproved,
    ProposalRejected,
    RollbackRequested,
    Verdict,
)
from strop_schemas.run import CI_SOURCE, DEFAULT_SLOT, Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

# After a tie, a challenger is proposed if it saves this share of the baseline's cost or tokens.
WORTHWHILE_SAVING = 0.05


class Gate(Learner):
    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.experiments = agent.learner(Experiments)
        self.actions = Actions(self.experiments)
        self._reported_place = 0

    def skim(self, runs: Sequence[Run]) -> bool:
        may_apply = self.actions.docket.open and self.agent.policy.auto_apply
        return not (self.actions.watches or may_apply or self.experiments.live())

    def learn(self, run: Run, findings: Findings) -> None:
        actions = self.actions
        if actions.watches and run.source != CI_SOURCE:
            self._guard(run.slot or DEFAULT_SLOT, run.strategy, run, run.success)
            for used in run.other_slots or ():
                self._guard(used.slot, used.strategy, run, run.success)
        if actions.docket.open and self.agent.policy.auto_apply and findings.place % REVIEW_RUNS == 0:
            self._reconsider()

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        if self.actions.watches and before.score is None and after.score is not None and after.source != CI_SOURCE:
            for used in (after, *(after.other_slots or ())):
                self._guard(used.slot or DEFAULT_SLOT, used.strategy, after, None)

    def check(self, event: Event) -> None:
        if isinstance(event, ExperimentStarted):
            check_baseline(event, self.actions.docket, self.experiments.arbiter.slots)
        elif isinstance(event, Verdict):
            proposal_for(event, self.actions.docket)
        elif isinstance(event, RollbackRequested):
            applications_to_undo(event, self.actions.docket)

    def handle(self, event: Event) -> None:
        actions = self.actions
        if isinstance(event, ProposalApproved):
            actions.apply(proposal_for(event, actions.docket), event)
        elif isinstance(event, ProposalRejected):
            actions.reject(proposal_for(event, actions.docket), event)
        elif isinstance(event, RollbackRequested):
            reason = "an operator asked for it" + (f" ({event.note})" if event.note else "")
            for application in applications_to_undo(event, actions.docket):
                actions.roll_back(application, "operator", reason, by=event.by, note=event.note)
        elif actions.docket.open and self.agent.policy.auto_apply:
            self._reconsider()

    def hear(self, decision: Decision) -> None:
        actions, evidence = self.actions, decision.evidence
        if decision.kind in ("experiment_started", "strategy_dropped", "win_withdrawn"):
            actions.docket.record(decision)
        experiment = self.experiments.experiments.get(decision.experiment or "")
        if experiment is None or (arm := experiment.sample.arms.get(decision.strategy or "")) is None:
            return
        if decision.kind == "experiment_won":
            # A better challenger that won with the same run may have been applied already.
            if arm.status == "won" and experiment.result in (None, "won"):
                actions.recommend(experiment, arm)
        elif decision.kind == "experiment_ended" and evidence["result"] == "tie":
            if evidence["measure"] != "duration_ms" and evidence["saving"] >= WORTHWHILE_SAVING:
                actions.recommend(experiment, arm, tie=experiment.summary)
        elif decision.kind == "win_withdrawn":
            current = actions.docket.current(experiment.plan.slot)
            if current and current.automatic and current.proposal.subject == decision.subject:
                reason = "a correction took away the win on which it was applied"
                actions.roll_back(current, "win_withdrawn", reason, withdrawal=decision.decision_id)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        actions, cycle = self.actions, self.experiments.arbiter.cycle
        for proposal in actions.docket.proposals.values():
            self.agent.report("proposal", proposal.proposal_id, None)
        actions.docket = Docket()
        for decision in decisions:
            actions.docket.record(decision)
        applied = [decision.evidence for decision in decisions if decision.kind == "strategy_applied"]
        cycle.automatic_applications = sum(it["automatic"] and it["cycle"] == cycle.number for it in applied)
        refolded, actions.watches = actions.watches, {}
        for slot in actions.docket.applications:
            if (current := actions.docket.current(slot)) and current.watched:
                if slot in refolded and refolded[slot].subject == current.proposal.subject:
                    actions.watches[slot] = refolded[slot]
                else:
                    actions.watch(current.proposal)
        self._reported_place = 0

    def standing(self) -> dict[str, Any]:
        slots = self.experiments.arbiter.slots.values()
        return {
            "strategies": {slot.name: {"strategy": slot.strategy, "config": slot.config} for slot in slots},
            "proposals": [proposal.proposal_id for proposal in self.actions.docket.open],
        }

    def reports(self) -> Iterable[Report]:
        if self._reported_place == self.agent.place:
            return ()
        self._reported_place = self.agent.place
        actions, docket = self.actions, self.actions.docket
        proposals, docket.changed = [*docket.changed.values(), *docket.open], {}
        return [Report("proposal", it.proposal_id, proposal_row(it, actions)) for it in proposals] + [
            Report("strategy", slot.name, strategy_row(slot, actions))
            for slot in self.experiments.arbiter.slots.values()
        ]

    def footprint(self) -> int:
        watched = sum(watch.footprint() for watch in self.actions.watches.values())
        return watched + 1_000 * len(self.actions.docket.proposals)

    def _guard(self, slot: str, strategy: str | None, run: Run, success: bool | None) -> None:
        """`success` is None when only the run's score is new."""
        watch = self.actions.watches.get(slot)
        if watch is None or watch.strategy != strategy:
            return
        task = task_key(run.task)
        if success is not None and watch.successes.alarms(task, 1.0 if success else 0.0):
            self._sound_alarm(slot, "success", watch.successes)
        elif watch.scores is not None and run.score is not None and watch.scores.alarms(task, run.score):
            self._sound_alarm(slot, "score", watch.scores)
        elif watch.successes.runs >= self.agent.policy.guard_runs:
            self.actions.confirm(slot)

    def _sound_alarm(self, slot: str, outcome: str, guard: Guard) -> None:
        figures = guard.figures()
        reason = (
            f"its {outcome} over the last {figures['recent_runs']} runs was {figures['observed']:.0%}, "
            f"where {figures['expected']:.0%} was expected on those tasks"
        )
        self.actions.roll_back(self.actions.docket.applications[slot][-1], "guard", reason, guard=figures)

    def _reconsider(self) -> None:
        """Apply the open proposals whose last blocker has cleared, oldest first."""
        actions, floor = self.actions, self.agent.policy.min_success
        for proposal in actions.docket.open[:]:
            if proposal.status != "open" or actions.obstacle(proposal):
                continue
            experiment = self.experiments.experiments[proposal.experiment]
            arm = experiment.sample.arms[proposal.strategy]
            # The floor can block for good, so it is tried first: the whole checklist costs ten times as much.
            hopeful = arm.status == "won" and evidence_above(floor, arm.successes, arm.failures) > 0.0
            if hopeful and not blockers(actions.checks(proposal)):
                actions.apply(proposal)
