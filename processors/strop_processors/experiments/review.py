"""Turns an experiment's evidence into decisions."""

from math import inf
from typing import Any

from strop_processors.experiments import allocation, guardrails
from strop_processors.experiments.checks import stage_needs
from strop_processors.experiments.experiment import Arm, Experiment
from strop_processors.experiments.holds import find_hold
from strop_processors.experiments.recorder import FIRST_REVIEW, Recorder
from strop_processors.experiments.ties import cheapest
from strop_processors.outcomes.bet import WORSE

# Reviews are at most this share of the sample apart, and this many runs; closer where a win may be near.
_REVIEW_GROWTH, _MOST_REVIEW_RUNS = 1 / 8, 1_000
# How far one run moves the evidence: usually, and at most.
_USUAL_STEP, _LARGEST_STEP = 0.06, 1.0
# Refreshed weights and points of history grow further apart, so their number is logarithmic in the runs.
REFRESH_GROWTH = 1.05
CHECKPOINT_GROWTH = 1.25


def review(recorder: Recorder, experiment: Experiment, cause: str = "later scores", **correction: Any) -> None:
    """`cause` and `correction` say what changed a run that was already evidence, should that take a win away."""
    size, winners = experiment.sums.size, experiment.winners
    evidence_before = [min(experiment.claim_evidence(arm)) for arm in winners]
    if experiment.settle():
        for arm, before in zip(winners, evidence_before, strict=True):
            if (evidence := min(experiment.claim_evidence(arm))) <= experiment.needed and evidence < before - 1e-9:
                _withdraw_win(recorder, experiment, arm, f"with {cause}", **correction)
    if experiment.result:
        surplus = (
            min((min(experiment.claim_evidence(arm)) for arm in experiment.winners), default=0.0) - experiment.needed
        )
        experiment.wait = int(min(max(1.0, surplus / _LARGEST_STEP), _MOST_REVIEW_RUNS))
        recorder.report_experiment(experiment)
    elif not experiment.is_waiting:
        _review_live(recorder, experiment)
        if not experiment.result:
            experiment.wait = _runs_to_next_review(experiment, has_grown=experiment.sums.size > size)


def _review_live(recorder: Recorder, experiment: Experiment) -> None:
    _review_hold(recorder, experiment)
    if experiment.hold is None:
        _review_arms(recorder, experiment)
    if experiment.result:
        return
    if (most := experiment.plan.max_sample) and experiment.sums.size >= most:
        ending = "with a winner" if (has_won := experiment.status == "won") else "undecided"
        recorder.end(
            experiment, "won" if has_won else "inconclusive", f"it reached its maximum sample of {most:,} {ending}"
        )
        return
    if experiment.hold is None:
        _review_ramp(recorder, experiment)
        if experiment.allocation == "adaptive" and experiment.runs >= experiment.next_refresh:
            _refresh_weights(recorder, experiment)
    if experiment.runs >= max(FIRST_REVIEW, experiment.next_checkpoint):
        experiment.next_checkpoint = int(experiment.runs * CHECKPOINT_GROWTH)
        recorder.checkpoint(experiment)


def _runs_to_next_review(experiment: Experiment, has_grown: bool) -> int:
    size, plan = experiment.sums.size, experiment.plan
    if not has_grown:
        return int(min(max(FIRST_REVIEW, (size or experiment.runs) * _REVIEW_GROWTH), _MOST_REVIEW_RUNS))
    is_steered = experiment.winners or experiment.hold or experiment.ramp or experiment.allocation == "adaptive"
    wait = min(max(FIRST_REVIEW, size * _REVIEW_GROWTH / (4 if is_steered else 1)), _MOST_REVIEW_RUNS)
    if size >= experiment.thresholds.min_sample and not experiment.hold:
        testing = [experiment.win_evidence(arm) for arm in experiment.challengers if arm.status == "testing"]
        # The runs in which the evidence would cover the gap by a move of two standard deviations.
        gap = min(experiment.needed - max(testing, default=-inf), 100.0)
        wait = min(wait, max((gap / _USUAL_STEP / 2) ** 2, 2, size / 400))
    ahead = [limit - size for limit in (experiment.thresholds.min_sample, plan.max_sample or 0) if limit > size]
    return int(min([wait, *ahead]))


def _review_hold(recorder: Recorder, experiment: Experiment) -> None:
    plan, before = experiment.plan, experiment.hold
    experiment.hold = hold = find_hold(experiment)
    if hold and (before is None or before.cause != hold.cause):
        evidence = recorder.figures(experiment) | {"cause": hold.cause, "reason": hold.reason}
        recorder.decide("experiment_held", plan, None, f"{plan.name} is held: {hold.reason}", evidence)
    elif before and not hold:
        summary = f"{plan.name} goes on: the cause of its hold has cleared"
        recorder.decide(
            "experiment_resumed", plan, None, summary, recorder.figures(experiment) | {"cause": before.cause}
        )


def _review_arms(recorder: Recorder, experiment: Experiment) -> None:
    is_enough = experiment.sums.size >= experiment.thresholds.min_sample
    for arm in experiment.challengers:
        if reason := _broken_limit(experiment, arm) or (is_enough and _loss(experiment, arm)):
            recorder.take_out(experiment, arm, "dropped", reason)
    if experiment.result or not is_enough:
        return
    for arm in experiment.winners:
        if _has_faded(experiment, arm):
            _withdraw_win(recorder, experiment, arm, "with later runs showing no such gain")
    testing = [arm for arm in experiment.challengers if arm.status == "testing" and experiment.is_compared(arm)]
    for arm in experiment.best_first([arm for arm in testing if experiment.win_evidence(arm) > experiment.needed]):
        _declare_win(recorder, experiment, arm)
    if all(map(experiment.ties, experiment.challengers)):
        for arm in experiment.winners:
            _withdraw_win(recorder, experiment, arm, "with later runs showing a tie")
        best = cheapest(experiment)
        experiment.cheaper = best.strategy
        reason = f"a tie, with scores within {100 * experiment.thresholds.tie_margin:g} points; {best.words}"
        recorder.end(experiment, "tie", reason, cheaper=best.strategy, measure=best.measure, saving=best.saving)


def _broken_limit(experiment: Experiment, arm: Arm) -> str | None:
    for limit in experiment.plan.limits:
        reading = guardrails.read(experiment.plan, experiment.sums, arm.index, limit)
        if reading.evidence(is_kept=False) > experiment.needed_to_drop:
            return f"{reading.in_words(experiment.plan.baseline)}, and may be {guardrails.bound_in_words(limit)}"
    return None


def _loss(experiment: Experiment, arm: Arm) -> str | None:
    """Why the challenger can no longer win."""
    plan, needed, margin = experiment.plan, experiment.needed_to_drop, experiment.thresholds.success_margin
    too_low = f"its {plan.outcome} is more than {100 * margin:g} points below {plan.baseline}"
    if experiment.outcome(arm).reaches(needed, -margin, WORSE):
        return too_low
    if experiment.score(arm).reaches(needed, experiment.bar, WORSE):
        return f"it scores below {plan.baseline}" if plan.goal == "score" else too_low
    if plan.goal != "score" and (saving := experiment.saving(arm)).evidence(is_kept=False) > needed:
        return f"it saves nothing: {saving.in_words(plan.baseline)}"
    return None


def _has_faded(experiment: Experiment, arm: Arm) -> bool:
    if (effect := experiment.score(arm).effect) is not None and effect <= experiment.bar:
        return True
    return experiment.plan.goal != "score" and (experiment.saving(arm).ratio or 0.0) >= 1.0


def _declare_win(recorder: Recorder, experiment: Experiment, arm: Arm) -> None:
    plan, evidence, gain = experiment.plan, experiment.win_evidence(arm), 100 * (experiment.gain(arm) or 0.0)
    low, _ = experiment.score(arm).interval(experiment.needed)
    arm.status, arm.win = "won", (evidence, max(low, experiment.bar + 1e-5) / plan.usual_bonus)
    how = f"by {gain:.1f} points of score"
    if plan.goal != "score":
        saving = experiment.saving(arm)
        less = f"{1 - (saving.ratio or 0.0):.0%} less {guardrails.noun(saving.guardrail.measure)}"
        how = f"with {less} and its {plan.outcome} within {100 * -experiment.bar:g} points ({gain:+.1f})"
    confidence = experiment.confidence(evidence)
    summary = (
        f"{arm.name} beats {plan.baseline}{f' in {plan.name}' * (arm.name != plan.name)} {how}, "
        f"with confidence {confidence:.3f} after {experiment.runs:,} runs"
    )
    recorder.decide(
        "experiment_won", plan, arm.name, summary, recorder.case_for(experiment, arm), confidence=confidence
    )
    recorder.checkpoint(experiment)


def _withdraw_win(recorder: Recorder, experiment: Experiment, arm: Arm, why: str, **evidence: Any) -> None:
    arm.status, arm.win = "testing", None
    confidence = experiment.confidence(experiment.win_evidence(arm))
    summary = f"{arm.name} no longer wins {experiment.name}: {why}, confidence is {confidence:.3f}"
    evidence |= recorder.case_for(experiment, arm)
    recorder.decide("win_withdrawn", experiment.plan, arm.name, summary, evidence, confidence=confidence)


def _review_ramp(recorder: Recorder, experiment: Experiment) -> None:
    ramp = experiment.ramp
    if ramp is None or ramp.is_complete or stage_needs(experiment, recorder.agent.policy):
        return
    stage, before = ramp.stage + 1, experiment.weights
    if stage == len(ramp.shares):
        ramp.is_complete = True
        return
    experiment.start_ramp(ramp.shares, stage)
    why = f"stage {stage} of {len(ramp.shares)} is shown to be safe"
    announce_weights(recorder, experiment, "ramp_advanced", before, why, stage=stage + 1, ramp=ramp.shares)


def _refresh_weights(recorder: Recorder, experiment: Experiment) -> None:
    experiment.next_refresh = int(experiment.runs * REFRESH_GROWTH)
    if allocation.shifts_materially(before := experiment.weights, weights := experiment.adaptive()):
        experiment.weights = weights
        announce_weights(recorder, experiment, "weights_refreshed", before)


def announce_weights(
    recorder: Recorder, experiment: Experiment, kind: str, before: dict[str, float], why: str = "", **evidence: Any
) -> None:
    plan = experiment.plan
    summary = f"{plan.name} now draws {allocation.in_words(experiment.weights)}" + (f": {why}" if why else "")
    evidence |= recorder.figures(experiment) | {"before": before} | recorder.state.slot_evidence(plan.slot)
    recorder.decide(kind, plan, None, summary, evidence)
