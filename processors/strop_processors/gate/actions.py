"""The gate's decisions: propose, apply, reject, confirm and roll back."""

from typing import Any

from strop_processors.experiments.arm import Arm
from strop_processors.experiments.checks import GateCheck, blockers, checklist, gate_checks
from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.learner import Experiments
from strop_processors.experiments.report import figures
from strop_processors.gate.docket import Application, Docket, Proposal
from strop_processors.gate.watch import Watch
from strop_schemas.events.experiments import Verdict


class Actions:
    """Each method emits its decision, and keeps the slot, the docket and the guards in step with it."""

    def __init__(self, experiments: Experiments) -> None:
        self.experiments = experiments
        self.agent, self.arbiter = experiments.agent, experiments.arbiter
        self.docket = Docket()
        self.watches: dict[str, Watch] = {}

    def checks(self, proposal: Proposal) -> list[GateCheck]:
        """Empty once the experiment's evidence is forgotten."""
        experiment = self.experiments.experiments.get(proposal.experiment)
        if experiment is None:
            return []
        return gate_checks(experiment, experiment.sample.arms[proposal.strategy], self.agent.policy, self.arbiter.cycle)

    def obstacle(self, proposal: Proposal) -> str | None:
        """Why only an operator can apply it, whatever the checks say."""
        if proposal.grounds == "tie":
            return "it tied and is only cheaper, so it needs an approval"
        experiment = self.experiments.experiments.get(proposal.experiment)
        if experiment is None or experiment.result not in (None, "won"):
            return "its experiment was stopped, so it needs an approval"
        live = self.arbiter.slots[proposal.slot].experiment
        return (
            f"applying it would end {live.name}, so it needs an approval" if live and live is not experiment else None
        )

    def recommend(self, experiment: Experiment, arm: Arm, tie: str | None = None) -> None:
        """Apply the strategy if it passes every check, and else propose it. `tie` says why a tied one is preferred."""
        plan = experiment.plan
        # Only a draft: the docket makes the proposal from the decision.
        proposal = Proposal("", 0, plan.slot, plan.name, arm.name, plan.baseline, arm.config, "tie" if tie else "win")
        obstacle = self.obstacle(proposal)
        if blocking := [obstacle] if obstacle else blockers(self.checks(proposal)):
            summary = f"{arm.name} is proposed in place of {plan.baseline}: {tie or '; '.join(blocking)}"
            self._decide("strategy_proposed", proposal, summary, self._case(proposal) | {"blockers": blocking})
        else:
            self.apply(proposal)

    def apply(self, proposal: Proposal, approval: Verdict | None = None) -> None:
        slot, cycle = self.arbiter.slots[proposal.slot], self.arbiter.cycle
        evidence = self._case(proposal) | {
            "previous": slot.strategy,
            "previous_config": slot.config,
            "cycle": cycle.number,
            "automatic": approval is None,
            "by": approval and approval.by,
            "note": approval and approval.note,
        }
        how = "on an operator's approval" if approval else "having passed every check"
        summary = f"{proposal.strategy} replaces {slot.strategy} in slot {slot.name}, {how}"
        live, slot.experiment = slot.experiment, None
        slot.strategy, slot.config = proposal.strategy, proposal.config
        self._decide("strategy_applied", proposal, summary, evidence | slot.as_evidence())
        self.watch(proposal)
        if live:
            result = "applied" if live.name == proposal.experiment else "superseded"
            self.arbiter.end(live, result, f"{proposal.strategy} was applied")
        cycle.automatic_applications += approval is None

    def reject(self, proposal: Proposal, verdict: Verdict) -> None:
        summary = f"An operator rejected {proposal.strategy}" + (f": {verdict.note}" if verdict.note else "")
        self._decide("proposal_rejected", proposal, summary, {"by": verdict.by, "note": verdict.note})
        live = self.arbiter.slots[proposal.slot].experiment
        if live and live.name == proposal.experiment:
            self.arbiter.take_out(live, live.sample.arms[proposal.strategy], "rejected", "an operator rejected it")

    def watch(self, proposal: Proposal) -> None:
        self.watches.pop(proposal.slot, None)
        if self.agent.policy.guard_runs:
            self.watches[proposal.slot] = Watch(proposal, self.experiments)

    def confirm(self, slot: str) -> None:
        guard, proposal = self.watches.pop(slot).successes, self.docket.applications[slot][-1].proposal
        summary = f"{proposal.strategy} has held up for {guard.runs:,} runs, and the guard stops watching it"
        self._decide("strategy_confirmed", proposal, summary, {"guard": guard.figures()})

    def roll_back(self, application: Application, cause: str, reason: str, **evidence: Any) -> None:
        """The application must be its slot's latest."""
        proposal = application.proposal
        slot = self.arbiter.slots[proposal.slot]
        live, slot.experiment = slot.experiment, None
        slot.strategy, slot.config = application.previous, application.previous_config
        self.watches.pop(slot.name, None)
        evidence |= {"cause": cause, "undoes": application.decision_id, "restored": slot.strategy}
        summary = f"{proposal.strategy} is rolled back to {slot.strategy} in slot {slot.name}: {reason}"
        self._decide("strategy_rolled_back", proposal, summary, evidence | slot.as_evidence())
        if live:
            self.arbiter.end(live, "superseded", f"its baseline {proposal.strategy} was rolled back")

    def _case(self, proposal: Proposal) -> dict[str, Any]:
        experiment = self.experiments.experiments.get(proposal.experiment)
        return (figures(experiment) if experiment else {}) | {
            "baseline": proposal.baseline,
            "config": proposal.config,
            "grounds": proposal.grounds,
            "checks": checklist(self.checks(proposal)),
        }

    def _decide(self, kind: str, proposal: Proposal, summary: str, evidence: dict[str, Any]) -> None:
        about = {"slot": proposal.slot, "experiment": proposal.experiment, "strategy": proposal.strategy}
        confidences = {arm["strategy"]: arm.get("confidence") for arm in evidence.get("arms", ())}
        confidence = confidences.get(proposal.strategy) if proposal.grounds == "win" else None
        self.docket.record(self.agent.decide(kind, proposal.subject, summary, evidence, confidence=confidence, **about))
