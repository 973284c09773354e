"""An experiment in numbers and words, for its views and for the evidence of its decisions."""

from math import ceil, inf
from typing import Any

from strop_processors.experiments.arm import Arm
from strop_processors.experiments.checks import CHECKS_TO_WIN, blockers, checklist, gate_checks
from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.slots import Cycle
from strop_processors.outcomes.bet import WORSE
from strop_processors.outcomes.evidence import evidence_needed
from strop_processors.outcomes.rate import data_needed_above, rate_interval

# Fewer units say too little about the effect to estimate anything from.
_SAMPLE_TO_ESTIMATE = 20


def arm_row(experiment: Experiment, arm: Arm) -> dict[str, Any]:
    """Each interval holds at all times at once, with the policy's confidence."""
    needed = evidence_needed(experiment.policy.min_confidence, claims=2)
    low, high = rate_interval(arm.successes, arm.failures, needed)
    row = {
        "strategy": arm.name,
        "status": arm.status,
        "weight": experiment.weights.get(arm.name, 0.0),
        "runs": arm.runs,
        "sample": arm.settled,
        "success_rate": arm.successes / arm.settled if arm.settled else None,
        "success_low": low,
        "success_high": high,
        **{measure: arm.mean(measure) for measure in ("duration_ms", "cost_usd", "tokens")},
    }
    if (effect := arm.score.effect) is not None:
        low, high = arm.score.interval(needed)
        row |= {"gain": experiment.gain(effect), "gain_low": experiment.gain(low), "gain_high": experiment.gain(high)}
        row["confidence"] = experiment.confidence(experiment.win_evidence(arm))
    return row


def figures(experiment: Experiment) -> dict[str, Any]:
    sample = experiment.sample
    return {
        "runs": sample.runs,
        "sample": sample.size,
        "arms": [arm_row(experiment, arm) for arm in sample.arms.values()],
    }


def leader(experiment: Experiment) -> Arm:
    """The challenger nearest to being applied."""
    arms = experiment.challengers or experiment.sample.challengers
    return max(arms, key=lambda arm: (arm.status == "won", experiment.win_evidence(arm)))


def experiment_row(experiment: Experiment, cycle: Cycle) -> dict[str, Any]:
    sample, plan, best, hold = experiment.sample, experiment.plan, leader(experiment), experiment.hold
    checks = gate_checks(experiment, best, experiment.policy, cycle)
    live = experiment.result is None
    row = figures(experiment)
    for arm, arm_figures in zip(sample.arms.values(), row["arms"], strict=True):
        arm_figures["config"] = arm.config
        if live and arm in experiment.challengers:
            arm_figures["runs_needed"] = _runs_needed(experiment, _data_to_advance(experiment, arm))
    blocking = blockers(checks if best.status == "won" else checks[:CHECKS_TO_WIN]) + _unusable(experiment)
    return row | {
        "experiment": plan.name,
        "slot": plan.slot,
        "baseline": plan.baseline,
        "strategies": plan.strategies,
        "allocation": plan.allocation,
        "sticky": plan.sticky or sample.seen_keys is not None,
        "outcome": plan.outcome,
        "status": experiment.status,
        "result": experiment.result,
        "summary": experiment.summary,
        "leader": best.name,
        "confidence": experiment.confidence(experiment.win_evidence(best)),
        "cheaper": experiment.cheaper,
        "hold": hold.cause if hold else None,
        "min_sample": experiment.min_sample,
        "max_sample": plan.max_sample,
        "settle_runs": sample.window,
        "settling": len(sample.settling),
        "unscored": sample.unscored,
        "unusable_runs": sample.unusable_runs,
        "ci_runs": sample.ci_runs,
        "runs_needed": _runs_needed(experiment, _data_to_decide(experiment, best)) if live else None,
        "blockers": blocking if live else [],
        "checks": checklist(checks),
    }


def _unusable(experiment: Experiment) -> list[str]:
    if not (runs := experiment.sample.unusable_runs):
        return []
    weightless = ", or log no weights" if experiment.plan.allocation == "adaptive" else ""
    return [f"{runs:,} runs are not counted: they name a strategy that the experiment could not draw{weightless}"]


def _data_to_advance(experiment: Experiment, arm: Arm) -> float:
    """As a multiple of the data so far: to win, or once it has won, to pass the floor as well."""
    needed, policy = experiment.needed, experiment.policy
    tests = [arm.score.data_needed(needed), arm.outcome.data_needed(needed, -policy.success_margin)]
    if arm.status == "won":
        tests.append(data_needed_above(policy.min_success, arm.successes, arm.failures, needed))
    return max(multiple or inf for multiple in tests)


def _data_to_decide(experiment: Experiment, best: Arm) -> float:
    """Until the leader advances, or every challenger is dropped or tied."""
    if best.status == "won":
        return _data_to_advance(experiment, best)
    needed, to_drop, margin = experiment.needed, experiment.needed_to_drop, experiment.tie_margin
    to_settle = [
        min(
            arm.score.data_needed(to_drop, side=WORSE) or inf,
            arm.outcome.data_needed(to_drop, -experiment.policy.success_margin, WORSE) or inf,
            max(arm.score.data_needed(needed, margin, WORSE) or inf, arm.score.data_needed(needed, -margin) or inf),
        )
        for arm in experiment.challengers
    ]
    return min(_data_to_advance(experiment, best), max(to_settle))


def _runs_needed(experiment: Experiment, multiple: float) -> int | None:
    sample = experiment.sample
    if experiment.hold or sample.size < _SAMPLE_TO_ESTIMATE:
        return None
    size = max(multiple * sample.size, experiment.min_sample)
    size = min(size, experiment.plan.max_sample or inf)
    if size == inf:
        return None
    runs_per_unit = sample.runs / (sample.size + sample.unscored + len(sample.settling))
    return max(0, ceil((size - sample.size) * runs_per_unit))
