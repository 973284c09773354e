"""Makes the learner's decisions, and keeps its slots, proposals and rows in step with them."""

from collections import deque
from itertools import islice
from typing import TYPE_CHECKING, Any

from strop_processors.experiments import figures, proposals, rows
from strop_processors.experiments.checks import checklist, gate_checks
from strop_processors.experiments.experiment import Arm, Experiment
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.search import Search
from strop_processors.experiments.state import ExperimentsState, Proposal, Slot
from strop_schemas import limits
from strop_schemas.decision import Decision
from strop_schemas.rows import Row
from strop_schemas.rows.experiments import ArmStatus, ExperimentPoint, Result
from strop_schemas.strategies import Strategy

if TYPE_CHECKING:
    from strop_processors.agent import Agent

# Of experiments that have ended, this many keep their evidence for corrections, and this many keep their name.
ENDED_EXPERIMENTS = 8
USED_NAMES = 10_000
FIRST_REVIEW = 20


class Recorder:
    def __init__(self, agent: "Agent", state: ExperimentsState) -> None:
        self.agent, self.state = agent, state
        # The decisions that the gate and the search for a table have yet to act on.
        self.unheard: deque[Decision] = deque()
        # The slots whose rows are out of date, and closed proposals whose rows are.
        self.stale_slots: dict[str, None] = {}
        self.stale_proposals: dict[str, Proposal] = {}

    def decide(
        self, kind: str, plan: Plan, arm: str | None, summary: str, evidence: dict[str, Any], **about: Any
    ) -> Decision:
        subject = plan.name if arm is None else f"{plan.name}/{arm}"
        about = {"slot": plan.slot, "experiment": plan.name, "strategy": arm} | about
        decision = self.agent.decide(kind, subject, summary, evidence, **about)
        self.record(decision)
        self.unheard.append(decision)
        return decision

    def record(self, decision: Decision) -> None:
        self.stale_proposals |= {it.proposal_id: it for it in proposals.record(self.state, decision)}
        self.stale_slots = dict.fromkeys(self.state.slots)

    def figures(self, experiment: Experiment) -> dict[str, Any]:
        return figures.evidence_of(experiment.up_to_date(), self.agent.policy)

    def case_for(self, experiment: Experiment, arm: Arm) -> dict[str, Any]:
        """The evidence of a decision about one challenger."""
        experiment = experiment.up_to_date()
        checks = gate_checks(experiment, arm, self.agent.policy, self.state.automatic_applications)
        evidence = self.figures(experiment) | {"baseline": experiment.plan.baseline, "checks": checklist(checks)}
        saved = figures.saved_per_1000(experiment, arm)
        return evidence if saved is None else evidence | {"saved_per_1000_usd": saved}

    def new_name(self, stem: str, suffix: str) -> str:
        name = stem[: limits.NAME_CHARS - 32] + suffix
        while name in self.state.used_names:
            name += "+"
        return name

    def start(self, plan: Plan, strategies: dict[str, Strategy], summary: str, **evidence: Any) -> None:
        state, place = self.state, self.agent.place
        slot = state.slots.setdefault(plan.slot, Slot(plan.slot, strategies[plan.baseline]))
        slot.serving = strategies[plan.baseline]
        if plan.per:
            slot.search = Search.of(plan, strategies, place)
        else:
            experiment = Experiment.of(plan, strategies, state.history.model(), self.agent.policy, place)
            experiment.wait = min(FIRST_REVIEW, experiment.thresholds.min_sample, plan.max_sample or FIRST_REVIEW)
            state.experiments[plan.name], slot.experiment = experiment, plan.name
            if routes := figures.routes_of(experiment):
                evidence["routes"] = routes
        if plan.retrial or any(it.routing for it in strategies.values()):
            # The slot's state does not say all that each one would serve.
            evidence["serves"] = strategies
        state.used_names[plan.name] = None
        self.decide(
            "experiment_started", plan, None, summary, evidence | {"plan": plan} | state.slot_evidence(plan.slot)
        )
        self.forget_old()

    def take_out(self, experiment: Experiment, arm: Arm, status: ArmStatus, reason: str) -> None:
        plan = experiment.plan
        experiment.take_out(arm, status)
        evidence = self.figures(experiment) | {"status": status} | self.state.slot_evidence(plan.slot)
        self.decide("strategy_dropped", plan, arm.name, f"{arm.name} is dropped from {plan.name}: {reason}", evidence)
        if not experiment.challengers:
            self.end(experiment, "baseline_kept", f"no challenger is left, so {plan.baseline} stays")

    def end(self, experiment: Experiment, result: Result, reason: str, **evidence: Any) -> None:
        plan, slot = experiment.plan, self.state.slots[experiment.plan.slot]
        experiment.settle()
        slot.experiment, experiment.wait = None, 1
        experiment.result, experiment.summary, experiment.ended_place = result, reason, self.agent.place
        evidence |= (
            {"result": result, "reason": reason} | self.figures(experiment) | self.state.slot_evidence(slot.name)
        )
        strategy = experiment.cheaper or slot.serving.name
        self.decide("experiment_ended", plan, None, f"{plan.name} ended: {reason}", evidence, strategy=strategy)
        self.checkpoint(experiment)
        self.report_experiment(experiment)
        if experiment.keys:
            experiment.keys.forget()
        if not experiment.winners:
            experiment.sample.close()

    def end_search(self, slot: Slot, search: Search, result: Result, reason: str, **evidence: Any) -> None:
        slot.search, plan = None, search.plan
        evidence |= {"result": result, "reason": reason, "runs": search.router.runs} | self.state.slot_evidence(
            slot.name
        )
        self.decide(
            "experiment_ended", plan, None, f"{plan.name} ended: {reason}", evidence, strategy=slot.serving.name
        )
        self.report(plan.name, rows.search_row(search, None, (result, reason, self.agent.place)))

    def end_all(self, slot: Slot, result: Result, reason: str, **evidence: Any) -> None:
        """Ends whatever draws in the slot."""
        search, slot.search = slot.search, None
        if experiment := self.state.live(slot):
            self.end(experiment, result, reason, **evidence)
        if search:
            self.end_search(slot, search, result, reason, **evidence)

    def checkpoint(self, experiment: Experiment) -> None:
        point = ExperimentPoint(experiment.name, experiment.runs, self.agent.timestamp, figures.arms_of(experiment))
        self.report(f"{experiment.name}/{experiment.runs}", point)

    def report_experiment(self, experiment: Experiment) -> None:
        self.report(experiment.name, rows.experiment_row(experiment, self.state, self.agent.policy))

    def report(self, key: str, row: Row) -> None:
        self.agent.report(row.KIND, key, row)

    def forget_old(self) -> None:
        state = self.state
        ended = sorted((it for it in state.experiments.values() if it.result), key=lambda it: it.ended_place)
        for experiment in ended[:-ENDED_EXPERIMENTS]:
            del state.experiments[experiment.name]
        if len(state.used_names) > 2 * USED_NAMES:
            live = [slot.live_name for slot in state.slots.values() if slot.live_name]
            state.used_names = dict.fromkeys([*islice(state.used_names, USED_NAMES, None), *state.experiments, *live])
