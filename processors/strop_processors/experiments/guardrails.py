"""What a strategy costs beside the baseline, and whether that is shown to be within its bounds."""

from math import inf
from typing import NamedTuple

from strop_processors.experiments.plan import Guardrail, Plan
from strop_processors.experiments.sums import Sums
from strop_processors.outcomes.mean import LEAST_RUNS, Mean, covariance, evidence_of
from strop_schemas.guardrails import AMOUNTS, CONTEXT, COST, DURATION, PATTERN, TOKENS
from strop_schemas.policy import Policy

# With the goal cost or speed, a winner is shown to need less than this share of what the baseline needs. A learned
# table was put forward for a saving worth having, so it need only be shown to save.
SAVING = 0.99
_NOUNS = {COST: "cost", TOKENS: "token count", DURATION: "duration"}


class Reading(NamedTuple):
    """A guardrail, with the means of an arm and of the baseline."""

    guardrail: Guardrail
    own: Mean
    baseline: Mean
    # Where two tables agree, a run counts for both, and so adds no noise to their difference.
    shared: Mean

    @property
    def ratio(self) -> float | None:
        own, baseline = self.own.value, self.baseline.value
        return own / baseline if own is not None and baseline else None

    @property
    def limit(self) -> float | None:
        """In the measure's own units."""
        bound, baseline = self.guardrail.bound, self.baseline.value
        return bound if not self.guardrail.relative else None if baseline is None else bound * baseline

    def evidence(self, is_kept: bool = True) -> float:
        """That the bound is kept, or else that it is broken."""
        guardrail, own, limit = self.guardrail, self.own.value, self.limit
        if own is None or limit is None:
            return -inf
        jump = 1.0 if guardrail.measure.startswith(PATTERN) else abs(limit)
        variances, runs = [self.own.variance(), 0.0], self.own.runs
        if guardrail.relative:
            variances[1], runs = guardrail.bound**2 * self.baseline.variance(), min(runs, self.baseline.runs)
        if guardrail.measure in AMOUNTS and min(own, limit) > 0.0:
            # A skewed sample whose mean came out low has a low spread too. Were the two level, it would be as wide.
            variances[own > limit] *= (max(own, limit) / min(own, limit)) ** 2
        common = 2 * guardrail.bound * covariance(self.own, self.baseline, self.shared) if guardrail.relative else 0.0
        # A rare event may not have been seen yet: count one more.
        variance = max(0.0, sum(variances) - common) + (jump / runs) ** 2
        lead = limit - own if guardrail.is_upper == is_kept else own - limit
        # What is free is within any upper bound, even if the baseline is free too.
        if is_kept and guardrail.is_upper and guardrail.bound >= 1 and own == limit == variance == 0.0:
            lead = 1.0
        return evidence_of(lead, variance, runs)

    def in_words(self, baseline: str) -> str:
        """Such as "its cost is $0.76 a run, 38 times that of a ($0.02)"."""
        measure, own, theirs = self.guardrail.measure, self.own.value, self.baseline.value
        if own is None or (theirs is None and self.guardrail.relative):
            return f"{'its runs' if own is None else f'the runs of {baseline}'} do not report their {noun(measure)}"
        words = f"its {noun(measure)} is {amount(measure, own)}"
        if theirs is None or not self.guardrail.relative:
            return words
        relation = "against" if self.ratio is None else f"{self.ratio:,.{2 if self.ratio < 10 else 0}f} times"
        return f"{words}, {relation} the {amount(measure, theirs)} of {baseline}"


def noun(measure: str) -> str:
    if measure.startswith(PATTERN):
        return f"rate of pattern {measure.removeprefix(PATTERN)}"
    return _NOUNS.get(measure) or measure.removeprefix(CONTEXT)


def amount(measure: str, value: float) -> str:
    """
    >>> amount(COST, 0.00002), amount(DURATION, 1234.5), amount("pattern.p", 0.0123)
    ('$0.00002', '1,234 ms', '1.23%')
    """
    if measure.startswith(PATTERN):
        return f"{100 * value:.3g}%"
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{float(f'{value:.3g}'):.12f}".rstrip("0").rstrip(".")
    return {COST: f"${number}", DURATION: f"{number} ms"}.get(measure, number)


def bound_in_words(guardrail: Guardrail) -> str:
    bound = f"{guardrail.bound:.3g} times" if guardrail.relative else amount(guardrail.measure, guardrail.bound)
    return f"{'at most' if guardrail.is_upper else 'at least'} {bound}"


def read(plan: Plan, sums: Sums, arm: int, guardrail: Guardrail) -> Reading:
    return Reading(guardrail, *sums.mean(arm, plan.measures.index(guardrail.measure)))


def cost_measure(plan: Plan, sums: Sums, arm: int) -> str:
    """Tokens stand in where far more runs report them than a cost."""
    costs, tokens = ([mean.runs for mean in sums.mean(arm, plan.measures.index(it))[:2]] for it in (COST, TOKENS))
    return TOKENS if min(tokens) > 2 * min(costs) or (max(tokens) and not max(costs)) else COST


def saving(plan: Plan, sums: Sums, arm: int) -> Reading:
    """The claim that the goal cost or speed makes."""
    measure = DURATION if plan.goal == "speed" else cost_measure(plan, sums, arm)
    return read(plan, sums, arm, Guardrail(measure, 1.0 if plan.parent else SAVING))


def readings(plan: Plan, sums: Sums, arm: int, policy: Policy) -> list[Reading]:
    """Of the operator's limits, and of the policy's bounds on what the runs report and no such limit covers."""
    found = [read(plan, sums, arm, limit) for limit in plan.limits]
    limited = {limit.measure for limit in plan.limits if limit.is_upper}
    enough = min(LEAST_RUNS, sums.of(arm).units / 4)
    for measure, factor in (
        (cost_measure(plan, sums, arm), policy.max_cost_factor),
        (DURATION, policy.max_duration_factor),
    ):
        reading = read(plan, sums, arm, Guardrail(measure, factor, from_policy=True))
        if measure not in limited and max(reading.own.runs, reading.baseline.runs) > enough:
            found.append(reading)
    return found
