"""What becomes of a win: it is proposed or applied, then watched, and rolled back if it falls off."""

from copy import deepcopy
from typing import Any

from strop_processors.experiments import guardrails, retrial
from strop_processors.experiments.checks import blockers, gate_checks
from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.guard import Alarm, AmountWatch, Guard, OutcomeWatch
from strop_processors.experiments.proposals import open_proposals
from strop_processors.experiments.recorder import Recorder
from strop_processors.experiments.rows import obstacle
from strop_processors.experiments.state import Candidate, Slot
from strop_schemas.decision import Decision
from strop_schemas.events.experiments import Verdict
from strop_schemas.rows.experiments import Grounds, RollbackCause

# After a tie, a challenger is proposed if it saves this share of the baseline's cost or tokens.
WORTHWHILE_SAVING = 0.05
_TASKS = 2_000


class Gate:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.agent, self.state = recorder, recorder.agent, recorder.state

    def hear(self, decision: Decision) -> None:
        experiment, evidence = self.state.experiments.get(decision.experiment or ""), decision.evidence
        if experiment is None or decision.strategy is None:
            return
        if decision.kind == "experiment_won":
            # A better challenger that won with the same run may have been applied already.
            if experiment.arm(decision.strategy).status == "won" and experiment.result in (None, "won"):
                self._recommend(experiment, decision.strategy, "win")
        elif decision.kind == "experiment_ended" and evidence["result"] == "tie":
            if evidence["measure"] != "duration_ms" and evidence["saving"] >= WORTHWHILE_SAVING:
                self._recommend(experiment, decision.strategy, "tie")
        elif decision.kind == "win_withdrawn":
            slot = self.state.slots[experiment.plan.slot]
            current = slot.applications[-1] if slot.applications else None
            if current and current.automatic and current.candidate.subject == decision.subject:
                reason = "a correction took away the win on which it was applied"
                self.roll_back(slot, "win_withdrawn", reason, withdrawal=decision.decision_id)

    def reconsider(self, experiment: Experiment | None = None) -> None:
        """Apply the open proposals whose last blocker has cleared: those of one experiment, or all, the best first."""
        for name in dict.fromkeys(it.candidate.plan.name for it in open_proposals(self.state)):
            of = self.state.experiments.get(name)
            if of is None or (experiment is not None and of is not experiment):
                continue
            if not self.agent.policy.auto_apply and not of.plan.retrial:
                continue
            for arm in of.best_first(of.winners):
                proposal = self.state.proposals.get((name, arm.name))
                if proposal and proposal.status == "open" and not self._blockers(proposal.candidate):
                    self.apply(proposal.candidate)

    def apply(self, candidate: Candidate, approval: Verdict | None = None) -> None:
        state, plan = self.state, candidate.plan
        slot, live = state.slots[plan.slot], state.live(state.slots[plan.slot])
        previous, automatic, by = slot.serving, approval is None, approval and approval.by
        how = "on an operator's approval" if approval else "having passed every check"
        evidence = self._case(candidate)
        if plan.retrial:
            evidence |= {"returns": plan.retrial.rollback}
            if approval is None:
                automatic, by, evidence["waived"] = plan.retrial.automatic, plan.retrial.by, plan.retrial.waived
                how += "" if automatic else f" that the approval by {by or 'an operator'} did not override"
            how += f": it won its retrial on the same traffic as {previous.name}, so the fall was not its fault"
        evidence |= {"previous": previous.name, "previous_config": previous.config, "cycle": state.cycle}
        evidence |= {"automatic": automatic, "by": by, "note": approval and approval.note}
        if previous.routing:
            evidence["previous_routing"] = previous.routing
        is_own = live is not None and live.name == plan.name
        search, slot.search = slot.search, slot.search if is_own else None
        slot.serving, slot.experiment = candidate.serves, None
        summary = f"{candidate.serves.name} replaces {previous.name} in slot {slot.name}, {how}"
        self._decide("strategy_applied", candidate, summary, evidence | state.slot_evidence(slot.name))
        self.watch(slot, candidate)
        reason = f"{candidate.name} was applied"
        if live:
            live.applied = candidate.name if is_own else None
            self.recorder.end(live, "applied" if is_own else "superseded", reason)
        if search and not is_own:
            self.recorder.end_search(slot, search, "superseded", reason)
        if not is_own and (experiment := state.experiments.get(plan.name)):
            experiment.applied = candidate.name
            self.recorder.report_experiment(experiment)
        state.automatic_applications += automatic

    def reject(self, candidate: Candidate, verdict: Verdict) -> None:
        summary = f"An operator rejected {candidate.name}" + (f": {verdict.note}" if verdict.note else "")
        self._decide("proposal_rejected", candidate, summary, {"by": verdict.by, "note": verdict.note})
        live = self.state.live(self.state.slots[candidate.plan.slot])
        if live and live.plan.origin == candidate.plan.origin:
            self.recorder.take_out(live, live.arm(candidate.name), "rejected", "an operator rejected it")

    def watch(self, slot: Slot, candidate: Candidate) -> None:
        policy, plan, experiment = self.agent.policy, candidate.plan, self.state.experiments.get(candidate.plan.name)
        slot.guard = None
        if not policy.guard_runs:
            return
        record, readings = None, []
        if experiment:
            arm = (experiment := experiment.up_to_date()).arm(candidate.name)
            record, readings = experiment.totals(arm), guardrails.readings(plan, experiment.sums, arm.index, policy)
        successes = OutcomeWatch.of("success", self.state.history.model(), None if plan.by_score else record)
        if experiment and record and record.units and len(tasks := experiment.sample.log.rows["task"][-_TASKS:]):
            # The model knows the agent's runs, and the strategy may get only some contexts, or a harder time.
            expected = float(successes.model.predict(tasks).clip(0.0, 1.0).mean())
            successes.level = min(0.0, record.successes / record.units - expected)
        slot.guard = Guard(plan, self.agent.place, successes)
        if plan.by_score and experiment:
            slot.guard.scores = OutcomeWatch.of("score", deepcopy(experiment.sample.model), record)
        watches = map(AmountWatch.of, readings)
        slot.guard.amounts = [watch for watch in watches if watch]

    def answer(self, slot: Slot, guard: Guard, alarm: Alarm) -> None:
        application = slot.applications[-1]
        if alarm.reason:
            rollback = self.roll_back(slot, "guard", alarm.reason, guard=alarm.figures)
            retrial.start(self.recorder, application, rollback)
            return
        slot.guard, candidate = None, application.candidate
        summary = f"{candidate.name} has held up for {guard.successes.runs:,} runs, and the guard stops watching it"
        evidence = {
            "guard": guard.successes.figures(),
            "applied_place": application.place,
            "served": candidate.served,
        }
        self._decide("strategy_confirmed", candidate, summary, evidence)

    def roll_back(self, slot: Slot, cause: RollbackCause, reason: str, **evidence: Any) -> Decision:
        """Undoes the slot's latest application."""
        application = slot.applications[-1]
        candidate, live, search = application.candidate, slot.experiment, slot.search
        slot.serving, slot.guard, slot.experiment, slot.search = application.previous, None, None, None
        evidence |= {"cause": cause, "undoes": application.decision_id, "restored": slot.serving.name}
        evidence |= {"applied_place": application.place, "served": candidate.served}
        summary = f"{candidate.serves.name} is rolled back to {slot.serving.name} in slot {slot.name}: {reason}"
        decision = self._decide(
            "strategy_rolled_back", candidate, summary, evidence | self.state.slot_evidence(slot.name)
        )
        slot.experiment, slot.search = live, search
        self.recorder.end_all(slot, "superseded", f"{candidate.serves.name}, which it was to beat, was rolled back")
        return decision

    def _recommend(self, experiment: Experiment, name: str, grounds: Grounds) -> None:
        candidate = Candidate(experiment.plan, name, experiment.arm(name).strategy, grounds)
        if not (blocking := self._blockers(candidate)):
            self.apply(candidate)
            return
        why = experiment.summary if grounds == "tie" else "; ".join(blocking)
        summary = f"{candidate.serves.name} is proposed in place of {experiment.plan.baseline}: {why}"
        self._decide("strategy_proposed", candidate, summary, self._case(candidate) | {"blockers": blocking})

    def _blockers(self, candidate: Candidate) -> list[str]:
        if reason := obstacle(self.state, candidate):
            return [reason]
        experiment = self.state.experiments[candidate.plan.name].up_to_date()
        arm = experiment.arm(candidate.name)
        return blockers(gate_checks(experiment, arm, self.agent.policy, self.state.automatic_applications))

    def _case(self, candidate: Candidate) -> dict[str, Any]:
        """It has no figures once the experiment's evidence is forgotten."""
        case = {"baseline": candidate.plan.baseline, "config": candidate.serves.config, "grounds": candidate.grounds}
        experiment = self.state.experiments.get(candidate.plan.name)
        return case | (
            self.recorder.case_for(experiment, experiment.arm(candidate.name)) if experiment else {"checks": []}
        )

    def _decide(self, kind: str, candidate: Candidate, summary: str, evidence: dict[str, Any]) -> Decision:
        confidences = {arm.strategy: arm.confidence for arm in evidence.get("arms", ())}
        confidence = confidences.get(candidate.name) if candidate.grounds == "win" else None
        return self.recorder.decide(kind, candidate.plan, candidate.name, summary, evidence, confidence=confidence)
