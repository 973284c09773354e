"""Which of several equally good strategies to prefer."""

from typing import NamedTuple

from strop_processors.experiments.experiment import Experiment
from strop_schemas.guardrails import COST, DURATION, TOKENS

_MEASURES = {COST: "cost", TOKENS: "tokens", DURATION: "duration"}


class Cheapest(NamedTuple):
    strategy: str
    measure: str | None
    # As a share of the baseline's mean.
    saving: float
    words: str


def cheapest(experiment: Experiment) -> Cheapest:
    """By cost, else tokens, else duration: the first that all of them report and that tells them apart."""
    baseline, arms = experiment.baseline, [experiment.baseline, *experiment.challengers]
    for measure, noun in _MEASURES.items():
        at = experiment.plan.measures.index(measure)
        means = {arm.name: mean for arm in arms if (mean := experiment.sums.mean(arm.index, at)[0].value) is not None}
        if len(means) == len(arms) and max(means.values()) > min(means.values()) * (1 + 1e-9):
            name, next_best = sorted(means, key=means.__getitem__)[:2]
            other = next_best if name == baseline.name else baseline.name
            less = 1.0 - means[name] / means[other] if means[other] else 0.0
            words = f"{name} is the cheaper, {less:.1%} below {other} in {noun}"
            return Cheapest(name, measure, 0.0 if name == baseline.name else less, words)
    return Cheapest(baseline.name, None, 0.0, f"nothing shows one to be cheaper, so {baseline.name} stays")
