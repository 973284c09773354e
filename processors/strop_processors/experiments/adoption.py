"""After a change of rules, makes experiments, slots and proposals match the decisions that were recorded."""

from collections.abc import Sequence

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from strop_processors.experiments import rows
from strop_processors.experiments.experiment import Experiment, Hold, Ramp
from strop_processors.experiments.gate import Gate
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.recorder import Recorder
from strop_processors.experiments.search import Search
from strop_processors.experiments.state import Slot
from strop_processors.outcomes.evidence import evidence_needed
from strop_processors.outcomes.task_means import TaskMeans
from strop_schemas.decision import Decision
from strop_schemas.rows.experiments import ArmFigures, ProposalRow
from strop_schemas.strategies import SlotState, Strategy, slot_state_of


def adopt(recorder: Recorder, gate: Gate, decisions: Sequence[Decision]) -> None:
    """The evidence that the new rules gathered is kept. What it led to is replaced by what was decided."""
    state = recorder.state
    for proposal in [*state.proposals.values(), *recorder.stale_proposals.values()]:
        recorder.agent.report(ProposalRow.KIND, proposal.proposal_id, None)
    refolded = _Refolded(recorder)
    state.experiments, state.slots, state.proposals, state.used_names = {}, {}, {}, {}
    recorder.stale_proposals, applied = {}, list[tuple[int, bool]]()
    for decision in decisions:
        if decision.slot is None or decision.experiment is None:
            continue
        if served := slot_state_of(decision.evidence):
            state.slots.setdefault(served.slot, Slot(served.slot, served.serving)).serving = served.serving
        if decision.kind == "experiment_started" and served:
            refolded.start(decision, served)
        elif decision.experiment in state.experiments:
            refolded.obey(state.experiments[decision.experiment], decision, served)
        elif decision.kind == "experiment_ended" and (search := state.slots[decision.slot].search):
            end = decision.evidence["result"], decision.evidence["reason"], decision.place
            recorder.report(search.plan.name, rows.search_row(search, None, end))
            state.slots[decision.slot].search = None
        if decision.kind == "strategy_applied":
            applied.append((decision.evidence["cycle"], decision.evidence["automatic"]))
        recorder.record(decision)
    state.cycle = max([state.cycle, *(cycle for cycle, _ in applied)])
    state.automatic_applications = applied.count((state.cycle, True))
    recorder.forget_old()
    for slot in state.slots.values():
        refolded.resume(slot, gate)


class _Refolded:
    """What the new rules made of the same history."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.state = recorder, recorder.state
        self.experiments, self.slots = dict(self.state.experiments), dict(self.state.slots)

    def start(self, decision: Decision, served: SlotState) -> None:
        plan, slot = msgspec.convert(decision.evidence["plan"], Plan), self.state.slots[served.slot]
        strategies = msgspec.convert(decision.evidence.get("serves", {}), dict[str, Strategy])
        if not strategies and served.experiment:
            strategies = {name: served.experiment.strategy(name) for name in plan.strategies}
        self.state.used_names[plan.name] = None
        if plan.per:
            search = self.slots[slot.name].search if slot.name in self.slots else None
            slot.search = search if search and search.plan == plan else Search.of(plan, strategies, decision.place)
            return
        experiment = Experiment.of(plan, strategies, TaskMeans(), self.recorder.agent.policy, decision.place)
        if (known := self.experiments.get(plan.name)) and known.plan.strategies == plan.strategies:
            kept = "sample", "runs", "ci_runs", "unusable_runs"
            experiment = replace(experiment, **{name: getattr(known, name) for name in kept})
            experiment.keys = known.keys if known.keys and known.keys.bits else None
            for arm, own in zip(experiment.arms, known.arms, strict=True):
                arm.runs, arm.routes, arm.last_heard = own.runs, own.routes, own.last_heard
        self.state.experiments[plan.name], slot.experiment = experiment, plan.name

    def obey(self, experiment: Experiment, decision: Decision, served: SlotState | None) -> None:
        kind, evidence, slot = decision.kind, decision.evidence, self.state.slots[experiment.plan.slot]
        if kind in ("experiment_won", "win_withdrawn", "strategy_dropped") and decision.strategy:
            arm = experiment.arm(decision.strategy)
            arm.status, arm.win = evidence.get("status", "testing"), None
            if kind == "experiment_won":
                shown = evidence_needed(min(decision.confidence or 0.0, 1 - 1e-12), experiment.claims)
                arm.status, arm.win = "won", (shown, experiment.bar + 1e-5)
        elif kind in ("experiment_held", "experiment_resumed"):
            experiment.hold = Hold(evidence["cause"], evidence["reason"]) if kind == "experiment_held" else None
        elif kind in ("ramp_advanced", "weights_set"):
            ramp, experiment.is_waiting = evidence.get("ramp"), False
            experiment.ramp = Ramp(ramp, experiment.sums.copy(), evidence.get("stage", 1) - 1) if ramp else None
            experiment.allocation, experiment.declared = "fixed", None
        elif kind == "strategy_applied":
            experiment.applied = decision.strategy
            if slot.search and slot.search.plan.name == experiment.plan.parent:
                slot.search.applied = decision.strategy
        elif kind == "experiment_ended":
            experiment.result, experiment.summary = evidence["result"], evidence["reason"]
            experiment.cheaper, experiment.ended_place = evidence.get("cheaper"), decision.place
            slot.experiment = None
            row = rows.experiment_row(experiment, self.state, self.recorder.agent.policy)
            # As they were recorded, whatever is left of its evidence.
            row.runs, row.sample = evidence["runs"], evidence["sample"]
            row.arms = msgspec.convert(evidence["arms"], list[ArmFigures])
            row.confidence = next(arm.confidence for arm in row.arms if arm.strategy == row.leader) or 0.0
            self.recorder.report(experiment.name, row)
        if (
            served
            and served.experiment
            and served.experiment.name == experiment.name
            and served.experiment.splits is UNSET
        ):
            experiment.weights = served.experiment.weights

    def resume(self, slot: Slot, gate: Gate) -> None:
        known, live = self.slots.get(slot.name), self.state.live(slot)
        if live and not live.plan.by_score and not live.sample.model.blocks:
            live.sample.model = self.state.history.model()
        if (search := slot.search) and (live is None) != (search.router.trial is None):
            reason = "its router was lost in a change of rules"
            search.router.trial, search.router.ended = None, reason
        if not slot.applications:
            return
        current = slot.applications[-1]
        is_same = known and known.applications and known.applications[-1].candidate.subject == current.candidate.subject
        if known and is_same:
            current.runs = known.applications[-1].runs
        if current.watched and known and is_same and known.guard:
            slot.guard = known.guard
        elif current.watched:
            gate.watch(slot, current.candidate)
