"""The rows of the views on experiments, proposals and slots."""

from typing import Any

from strop_processors.experiments import figures
from strop_processors.experiments.checks import Check, blockers, checklist, gate_checks, stage_needs, win_checks
from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.search import Search
from strop_processors.experiments.state import Candidate, ExperimentsState, Proposal, Slot
from strop_schemas.policy import Policy
from strop_schemas.routing import describe
from strop_schemas.rows.experiments import ArmDetail, ArmFigures, ExperimentRow, ProposalRow, Result, StrategyRow


def experiment_row(experiment: Experiment, state: ExperimentsState, policy: Policy) -> ExperimentRow:
    experiment = experiment.up_to_date()
    plan, sums, ramp, best = experiment.plan, experiment.sums, experiment.ramp, figures.leader(experiment)
    checks = gate_checks(experiment, best, policy, state.automatic_applications)
    is_live, arms = experiment.result is None, [experiment.arm(name) for name in plan.strategies]
    details = [ArmDetail(arm.strategy.name, arm.strategy.config) for arm in arms]
    for arm, detail in zip(arms, details, strict=True):
        if is_live and arm.index and arm.in_play:
            detail.runs_needed = figures.runs_to_advance(experiment, arm, policy) or None
    blocking = blockers(checks if best.status == "won" else win_checks(experiment, best, policy)) + _left_out(
        experiment
    )
    if experiment.is_waiting:
        blocking = ["it draws nothing yet, so that a short outage can pass first"]
    return ExperimentRow(
        **_of_plan(plan),
        settle_runs=experiment.sample.window,
        allocation=experiment.allocation,
        sticky=plan.sticky or experiment.keys is not None,
        status=experiment.status,
        result=experiment.result,
        summary=experiment.summary,
        hold=experiment.hold.cause if experiment.hold else None,
        runs=experiment.runs,
        unusable_runs=experiment.unusable_runs,
        arms=figures.arms_of(experiment),
        details=details,
        blockers=blocking if is_live else [],
        started_place=experiment.started_place,
        ended_place=experiment.ended_place or None,
        leader=best.name,
        confidence=experiment.confidence(experiment.win_evidence(best)),
        checks=checklist(checks),
        applied=experiment.applied,
        cheaper=experiment.cheaper,
        sample=sums.size,
        min_sample=experiment.thresholds.min_sample,
        settling=experiment.sample.settling,
        unscored=sums.units - sums.size,
        ci_runs=experiment.ci_runs,
        runs_needed=figures.runs_to_decide(experiment, best, policy) if is_live else None,
        ramp=ramp.shares if ramp else [],
        stage=ramp.stage + 1 if ramp else None,
        stage_needs=stage_needs(experiment, policy) if is_live else [],
        guardrails=figures.guardrails_of(experiment, policy),
        routes=figures.routes_of(experiment),
    )


def search_row(search: Search, trial: str | None, end: tuple[Result, str, int] | None = None) -> ExperimentRow:
    """Its strategies have no figures: their chances differ by context, so their means cannot be compared."""
    plan, hold, runs = search.plan, search.hold, search.router.runs
    result, summary, ended_place = end or (None, "", None)
    blocking = [f"{trial} is on trial" if trial else "it is still learning which strategy suits which context"]
    if hold:
        blocking = [f"held: {hold.reason}"]
    if search.unusable_runs:
        blocking.append(_unusable(search.unusable_runs, needs_weights=True))
    return ExperimentRow(
        **_of_plan(plan),
        settle_runs=plan.settle_runs,
        allocation="adaptive",
        sticky=False,
        status="ended" if end else "held" if hold else "running",
        result=result,
        summary=summary,
        hold=hold.cause if hold else None,
        runs=runs,
        unusable_runs=search.unusable_runs,
        arms=[
            ArmFigures(name, "baseline" if name == plan.baseline else "explored", count / max(runs, 1), count)
            for name, count in search.runs.items()
        ],
        details=[ArmDetail(name, search.strategies[name].config) for name in search.runs],
        blockers=[] if end else blocking,
        started_place=search.started_place,
        ended_place=ended_place,
        leader=trial or search.applied,
        applied=search.applied,
        sample=runs,
    )


def obstacle(state: ExperimentsState, candidate: Candidate) -> str | None:
    """Why only an operator can apply it, whatever the checks say."""
    if candidate.grounds == "tie":
        return "it tied and is only cheaper, so it needs an approval"
    experiment = state.experiments.get(candidate.plan.name)
    if experiment is None or experiment.result not in (None, "won"):
        return "its experiment was stopped, so it needs an approval"
    slot = state.slots[candidate.plan.slot]
    is_other = slot.live_name not in (None, experiment.name, experiment.plan.parent)
    return f"applying it would end {slot.live_name}, so it needs an approval" if is_other else None


def proposal_row(proposal: Proposal, state: ExperimentsState, policy: Policy) -> ProposalRow:
    candidate, plan, arm_figures = proposal.candidate, proposal.candidate.plan, proposal.figures
    checks, blocking, saved, runs = list[Check](), list[str](), None, 0
    if proposal.status == "open":
        if experiment := state.experiments.get(plan.name):
            arm = (experiment := experiment.up_to_date()).arm(candidate.name)
            checks = gate_checks(experiment, arm, policy, state.automatic_applications)
            arm_figures, saved = figures.arm_figures(experiment, arm), figures.saved_per_1000(experiment, arm)
        blocking = [reason] if (reason := obstacle(state, candidate)) else blockers(checks)
    for application in state.slots[plan.slot].applications:
        if application.candidate.subject == candidate.subject and application.saving is not None:
            saved, runs = 1_000 * application.saving, application.runs
    shown = arm_figures or ArmFigures(candidate.name, "won", 0.0, 0)
    return ProposalRow(
        plan.slot,
        plan.name,
        plan.parent,
        candidate.name,
        plan.baseline,
        candidate.serves.config,
        candidate.grounds,
        plan.goal,
        proposal.status,
        proposal.summary,
        proposal.decision_id,
        proposal.rollback_cause,
        shown.confidence if candidate.grounds == "win" else None,
        shown.gain,
        shown.gain_low,
        shown.gain_high,
        shown.cost_ratio,
        shown.duration_ratio,
        blocking,
        checklist(checks),
        saved,
        runs,
    )


def strategy_row(slot: Slot, state: ExperimentsState) -> StrategyRow:
    serving, drawn = slot.serving, state.served(slot).experiment
    weights = drawn.weights if drawn else {serving.name: 1.0}
    row = StrategyRow(serving.name, serving.config, serving.routing, drawn.name if drawn else None, weights)
    if slot.applications:
        last = slot.applications[-1]
        row.previous, row.applied_by, row.automatic, row.cycle = (
            last.previous.name,
            last.decision_id,
            last.automatic,
            last.cycle,
        )
    if savings := [(it.saving, it.runs) for it in slot.applications if it.saving is not None]:
        row.saved_usd = sum(saving * runs for saving, runs in savings)
        row.saved_per_1000_usd = 1_000 * sum(saving for saving, _ in savings)
    if slot.guard:
        row.guard_runs, row.guard_level = slot.guard.successes.runs, slot.guard.level
    return row


def _of_plan(plan: Plan) -> dict[str, Any]:
    same = "slot", "baseline", "strategies", "goal", "outcome", "score_name", "per", "parent", "max_sample"
    return {name: getattr(plan, name) for name in same} | {
        "experiment": plan.name,
        "confined_to": describe(plan.where) or None,
        "retrial_of": plan.retrial.origin if plan.retrial else None,
    }


def _left_out(experiment: Experiment) -> list[str]:
    sums, plan, notes = experiment.sums, experiment.plan, []
    if experiment.unusable_runs:
        outside = ", or lack its context" if plan.where else ""
        notes.append(_unusable(experiment.unusable_runs, needs_weights=experiment.declared is None) + outside)
    if sums.size < experiment.thresholds.min_sample and (unscored := sums.units - sums.size):
        named = f" named {plan.score_name!r}" if plan.score_name else ""
        notes.append(f"{unscored:,} runs wait for a score{named}")
    return notes


def _unusable(runs: int, needs_weights: bool) -> str:
    weightless = ", or log no weights" if needs_weights else ""
    return f"{runs:,} runs are not counted: they name a strategy that the experiment could not draw{weightless}"
