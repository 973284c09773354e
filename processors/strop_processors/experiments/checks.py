"""The gate as a checklist: what a challenger must pass to win, and then to be applied without an approval."""

from typing import Any, NamedTuple

from strop_processors.experiments import guardrails
from strop_processors.experiments.experiment import Arm, Experiment
from strop_processors.experiments.guardrails import Reading
from strop_processors.experiments.sums import MIX, OUTCOME
from strop_processors.outcomes.evidence import BROAD
from strop_processors.outcomes.mean import LEAST_RUNS
from strop_processors.outcomes.rate import evidence_above
from strop_schemas.guardrails import COST, DURATION, TOKENS
from strop_schemas.policy import Policy

# Far short of proof. It delays a true winner by a few runs, and stops most that only got the easier tasks.
MAX_TASK_MIX = 1.5
_GUARDRAIL_CHECKS = {COST: "cost_within_limit", TOKENS: "cost_within_limit", DURATION: "duration_within_limit"}


class Check(NamedTuple):
    name: str
    meaning: str
    value: float | bool
    relation: str
    threshold: float | bool
    passed: bool
    blocker: str


def win_checks(experiment: Experiment, arm: Arm, policy: Policy) -> list[Check]:
    plan, hold, size, thresholds = experiment.plan, experiment.hold, experiment.sums.size, experiment.thresholds
    better, not_worse = (max(it, arm.win[0]) if arm.win else it for it in experiment.claim_evidence(arm))
    if plan.goal == "score":
        name, meaning = "score_better", "it scores above the baseline"
        lack = f"{arm.name} is not shown to score above {plan.baseline}"
    else:
        word = "cheaper" if plan.goal == "cost" else "quicker"
        name, meaning = "saving_real", f"it is {word} than the baseline"
        lack = f"{arm.name} is not shown to be {word} ({experiment.saving(arm).in_words(plan.baseline)})"
    points, least = f"{100 * thresholds.success_margin:g} points", thresholds.min_sample
    too_few = f"the sample is {size:,}, below the minimum of {least:,}"
    return [
        _switch("not_held", "The experiment is not held", hold is None, f"held: {hold.reason}" if hold else ""),
        Check("min_sample", "Size of the sample", size, "at least", least, size >= least, too_few),
        _test(name, meaning, experiment.confidence(better), policy, lack),
        _test(
            "success_not_worse",
            f"its {plan.outcome} is at most {points} lower",
            experiment.confidence(not_worse),
            policy,
            f"the {plan.outcome} of {arm.name} may be over {points} below that of {plan.baseline}",
        ),
    ]


def gate_checks(experiment: Experiment, arm: Arm, policy: Policy, applications: int) -> list[Check]:
    """`applications` counts the cycle's automatic ones. A retrial skips what its first approval overrode."""
    totals, ci_runs, most = experiment.totals(arm), experiment.ci_runs, policy.max_applications
    rate = f"{totals.successes / totals.units:.1%} so far" if totals.units else "no runs yet"
    mix = experiment.sums.imbalance(arm.index, MIX).z_score
    easier = f"{arm.name} may have had the easier tasks so far"
    in_ci, used_up = "the evidence includes CI runs, which only propose", f"this cycle has had its {most} automatic"
    checks = [
        *win_checks(experiment, arm, policy),
        _test(
            "success_above_floor",
            "its success is above min_success",
            experiment.confidence(evidence_above(policy.min_success, totals.successes, totals.failures)),
            policy,
            f"the success of {arm.name} ({rate}) is not shown to be above the floor of {100 * policy.min_success:g}%",
        ),
        *(
            _guardrail(experiment, arm, reading, policy)
            for reading in guardrails.readings(experiment.plan, experiment.sums, arm.index, policy)
        ),
        *_ramp(experiment),
        Check(
            "task_mix",
            "How much easier its tasks were (z-score)",
            mix,
            "at most",
            MAX_TASK_MIX,
            mix <= MAX_TASK_MIX,
            easier,
        ),
        Check("no_ci_runs", "CI runs in the evidence", ci_runs, "at most", 0, not ci_runs, in_ci),
        _switch("auto_apply", "Auto-apply is on", policy.auto_apply, "auto-apply is off, so it needs an approval"),
        Check(
            "cycle_limit",
            "Automatic applications earlier in the cycle",
            applications,
            "below",
            most,
            applications < most,
            f"{used_up} applications",
        ),
    ]
    waived = experiment.plan.retrial.waived if experiment.plan.retrial else []
    return [check for check in checks if check.name not in waived]


def stage_needs(experiment: Experiment, policy: Policy) -> list[str]:
    """What the runs of a ramp's present stage have yet to show. They alone count, since a fault may come with load."""
    ramp, plan = experiment.ramp, experiment.plan
    if ramp is None or ramp.is_complete:
        return []
    stage, needs = experiment.sums.since(ramp.start), []
    margin = max(policy.ramp_margin, experiment.thresholds.success_margin)
    for arm in experiment.challengers:
        if (judged := round(stage.of(arm.index).judged)) < LEAST_RUNS:
            needs.append(f"a sample of {LEAST_RUNS} for {arm.name} at this share, where it has {judged}")
            continue
        if (evidence := stage.bet(arm.index, OUTCOME, BROAD).evidence(-margin)) <= experiment.needed:
            claim = f"the {plan.outcome} of {arm.name} shown to be at most {100 * margin:g} points lower"
            needs.append(f"{claim}: {_shortfall(experiment.confidence(evidence), policy)}")
        for reading in guardrails.readings(plan, stage, arm.index, policy):
            if reading.evidence() <= experiment.needed:
                noun, bound = guardrails.noun(reading.guardrail.measure), guardrails.bound_in_words(reading.guardrail)
                needs.append(f"the {noun} of {arm.name} shown to be {bound}: {reading.in_words(plan.baseline)}")
    return needs


def blockers(checks: list[Check]) -> list[str]:
    return [check.blocker for check in checks if not check.passed]


def checklist(checks: list[Check]) -> list[dict[str, Any]]:
    return [{name: value for name, value in check._asdict().items() if name != "blocker"} for check in checks]


def _guardrail(experiment: Experiment, arm: Arm, reading: Reading, policy: Policy) -> Check:
    guardrail = reading.guardrail
    measure, bound = guardrail.measure, guardrails.bound_in_words(guardrail)
    confidence, own, limit = experiment.confidence(reading.evidence()), reading.own.value, reading.limit
    figures = reading.in_words(experiment.plan.baseline)
    verdict = "is past" if reading.evidence(is_kept=False) > experiment.needed else "is not shown to keep"
    blocker = f"{arm.name} {verdict} its limit of {bound}: {figures}"
    if own is not None and limit is not None and (own > limit) == guardrail.is_upper:
        blocker += _price(experiment, arm, reading)
    name = _GUARDRAIL_CHECKS.get(measure, f"{measure}_within_limit")
    meaning = f"Confidence that its {guardrails.noun(measure)} is {bound}" + " the baseline's" * guardrail.relative
    return Check(name, meaning, confidence, "above", policy.min_confidence, confidence > policy.min_confidence, blocker)


def _price(experiment: Experiment, arm: Arm, reading: Reading) -> str:
    measure, own, baseline = reading.guardrail.measure, reading.own.value, reading.baseline.value
    gain = experiment.outcome(arm).effect or 0.0
    if measure not in _GUARDRAIL_CHECKS or own is None or baseline is None or own <= baseline or gain < 0.001:
        return ""
    each = guardrails.amount(measure, (own - baseline) / gain) + " tokens" * (measure == TOKENS)
    what = "whole point of score" if experiment.plan.by_score else "success"
    return f", so each further {what} that it brings costs {each}"


def _ramp(experiment: Experiment) -> list[Check]:
    if (ramp := experiment.ramp) is None:
        return []
    blocker = f"its ramp is at stage {ramp.stage + 1} of {len(ramp.shares)}, which is not yet shown to be safe"
    return [_switch("ramp_complete", "Every stage of its ramp is shown to be safe", ramp.is_complete, blocker)]


def _switch(name: str, meaning: str, is_on: bool, blocker: str) -> Check:
    return Check(name, meaning, is_on, "is", True, is_on, blocker)


def _test(name: str, claim: str, confidence: float, policy: Policy, lack: str) -> Check:
    bar, blocker = policy.min_confidence, f"{lack}: {_shortfall(confidence, policy)}"
    return Check(name, f"Confidence that {claim}", confidence, "above", bar, confidence > bar, blocker)


def _shortfall(confidence: float, policy: Policy) -> str:
    return f"confidence {confidence:.3f}, needs over {policy.min_confidence:g}"
