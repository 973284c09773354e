"""An experiment in numbers, for its views and for the evidence of its decisions."""

from math import ceil, inf
from typing import Any

from strop_processors.experiments import guardrails
from strop_processors.experiments.experiment import Arm, Experiment, RouteCounts
from strop_processors.experiments.plan import Guardrail
from strop_processors.outcomes.bet import WORSE
from strop_processors.outcomes.evidence import evidence_needed
from strop_processors.outcomes.rate import data_needed_above, rate_interval
from strop_schemas.guardrails import AMOUNTS, COST, DURATION
from strop_schemas.policy import Policy
from strop_schemas.routing import describe
from strop_schemas.rows.experiments import ArmFigures, GuardrailFigures, RouteFigures

# Fewer units say too little about the effect to estimate anything from.
_SAMPLE_TO_ESTIMATE = 20


def evidence_of(experiment: Experiment, policy: Policy) -> dict[str, Any]:
    evidence = {"runs": experiment.runs, "sample": experiment.sums.size, "arms": arms_of(experiment)}
    extras = {"guardrails": guardrails_of(experiment, policy), "routes": routes_of(experiment)}
    return evidence | {name: rows for name, rows in extras.items() if rows}


def arms_of(experiment: Experiment) -> list[ArmFigures]:
    return [arm_figures(experiment, experiment.arm(name)) for name in experiment.plan.strategies]


def arm_figures(experiment: Experiment, arm: Arm) -> ArmFigures:
    plan, sums, totals = experiment.plan, experiment.sums, experiment.totals(arm)
    weight = float(arm.index == 0) if experiment.is_waiting else experiment.weights.get(arm.name, 0.0)
    figures = ArmFigures(arm.name, arm.status, weight, arm.runs, round(totals.units))
    if totals.units > 1e-9:
        figures.success_rate = min(1.0, max(0.0, totals.successes / totals.units))
        needed = evidence_needed(experiment.thresholds.confidence, claims=2)
        figures.success_low, figures.success_high = rate_interval(totals.successes, totals.failures, needed)
    figures.cost_usd, figures.tokens, figures.duration_ms = (
        sums.mean(arm.index, plan.measures.index(measure))[0].value for measure in AMOUNTS
    )
    if arm.index:
        figures.cost_ratio, figures.duration_ratio = (
            guardrails.read(plan, sums, arm.index, Guardrail(measure, 1.0)).ratio
            for measure in (guardrails.cost_measure(plan, sums, arm.index), DURATION)
        )
    if (gain := experiment.gain(arm)) is not None:
        # Each end needs the evidence that a win does, so a winner's interval lies above its bar.
        low, high = (end / plan.usual_bonus for end in experiment.score(arm).interval(experiment.needed))
        figures.gain = gain = min(1.0, max(-1.0, gain))
        figures.gain_low = max(-1.0, min(gain, max(low, arm.win[1]) if arm.win else low))
        figures.gain_high = min(1.0, max(gain, high))
        figures.confidence = experiment.confidence(experiment.win_evidence(arm))
    return figures


def guardrails_of(experiment: Experiment, policy: Policy) -> list[GuardrailFigures]:
    return [
        GuardrailFigures(
            arm.name,
            it.guardrail.measure,
            guardrails.bound_in_words(it.guardrail),
            it.own.value,
            it.baseline.value,
            it.ratio,
            "kept"
            if it.evidence() > experiment.needed
            else "broken"
            if it.evidence(is_kept=False) > experiment.needed
            else "not known yet",
        )
        for arm in experiment.arms[1:]
        for it in guardrails.readings(experiment.plan, experiment.sums, arm.index, policy)
    ]


def routes_of(experiment: Experiment) -> list[RouteFigures]:
    return [route for arm in experiment.arms[1:] for route in _routes(arm)]


def saved_per_1000(experiment: Experiment, arm: Arm) -> float | None:
    """Dollars, for a strategy that was meant to save them, or that is a table."""
    own, baseline, _ = (it.value for it in experiment.sums.mean(arm.index, experiment.plan.measures.index(COST)))
    if own is None or baseline is None or not (experiment.plan.goal == "cost" or arm.strategy.routing):
        return None
    return 1_000 * (baseline - own)


def leader(experiment: Experiment) -> Arm:
    """The challenger that was applied, or else is nearest to it."""
    if experiment.applied:
        return experiment.arm(experiment.applied)
    if winners := experiment.winners:
        return experiment.best_first(winners)[0]
    arms = experiment.challengers or experiment.arms[1:]
    return max(arms, key=lambda arm: (experiment.win_evidence(arm), experiment.score(arm).evidence(experiment.bar)))


def runs_to_advance(experiment: Experiment, arm: Arm, policy: Policy) -> int | None:
    """To win, or once it has won, to pass the floor as well, if its runs go on alike."""
    return _runs_needed(experiment, _data_to_advance(experiment, arm, policy))


def runs_to_decide(experiment: Experiment, best: Arm, policy: Policy) -> int | None:
    """Until the leader advances, or every challenger is dropped or tied."""
    multiple = _data_to_advance(experiment, best, policy)
    if best.status != "won":
        multiple = min(multiple, max(_data_to_settle(experiment, arm) for arm in experiment.challengers))
    return _runs_needed(experiment, multiple)


def _routes(arm: Arm) -> list[RouteFigures]:
    if arm.strategy.routing is None:
        return []
    table, runs = arm.strategy.routing.table, sum(tally.runs for tally in arm.routes)
    labels = [*((describe(route.when), route.strategy) for route in table.routes), ("otherwise", table.otherwise)]
    rows = []
    for position, ((when, strategy), tally) in enumerate(zip(labels, arm.routes, strict=True), 1):
        share, own, baseline = tally.runs / runs if runs else None, _rates(tally.own), _rates(tally.baseline)
        saved = (
            None if share is None or own[2] is None or baseline[2] is None else 1_000 * share * (baseline[2] - own[2])
        )
        rows.append(RouteFigures(arm.name, position, when, strategy, share, *own, *baseline, saved))
    return rows


def _rates(counts: RouteCounts) -> tuple[int, float | None, float | None]:
    success_rate = counts.successes / counts.runs if counts.runs else None
    return counts.runs, success_rate, counts.cost / counts.costed if counts.costed else None


def _data_to_advance(experiment: Experiment, arm: Arm, policy: Policy) -> float:
    """As a multiple of the data so far."""
    needed, totals = experiment.needed, experiment.totals(arm)
    if arm.status == "won":
        return data_needed_above(policy.min_success, totals.successes, totals.failures, needed) or inf
    multiple = experiment.score(arm).data_needed(needed, experiment.bar) or inf
    if experiment.plan.goal == "score":
        return max(multiple, experiment.outcome(arm).data_needed(needed, -experiment.thresholds.success_margin) or inf)
    saving = experiment.saving(arm).evidence()
    return max(multiple, needed / saving) if saving > 0.0 else inf


def _data_to_settle(experiment: Experiment, arm: Arm) -> float:
    needed, to_drop, score = experiment.needed, experiment.needed_to_drop, experiment.score(arm)
    multiples = [
        score.data_needed(to_drop, experiment.bar, WORSE) or inf,
        experiment.outcome(arm).data_needed(to_drop, -experiment.thresholds.success_margin, WORSE) or inf,
    ]
    if experiment.plan.goal == "score":
        margin = experiment.thresholds.tie_margin * experiment.plan.usual_bonus
        multiples.append(
            max(score.data_needed(needed, margin, WORSE) or inf, score.data_needed(needed, -margin) or inf)
        )
    return min(multiples)


def _runs_needed(experiment: Experiment, multiple: float) -> int | None:
    sums = experiment.sums
    if experiment.hold or sums.size < _SAMPLE_TO_ESTIMATE:
        return None
    size = min(max(multiple * sums.size, experiment.thresholds.min_sample), experiment.plan.max_sample or inf)
    if size > 1e15:
        return None
    runs_per_unit = experiment.runs / (sums.size + experiment.sample.settling)
    return max(0, ceil((size - sums.size) * runs_per_unit))
