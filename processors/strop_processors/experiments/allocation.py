"""How an experiment's traffic is split."""

from collections.abc import Mapping, Sequence
from math import exp

from strop_processors.experiments.arm import Arm
from strop_processors.outcomes.evidence import log_total

BASELINE_SHARE = 0.4
# Of the challengers' share, this part is spread evenly, so that none is starved.
EXPLORATION = 0.1
MATERIAL_SHIFT = 0.08


def normalised(weights: Mapping[str, float]) -> dict[str, float]:
    names = sorted(weights)
    total = sum(weights[name] for name in names)
    return {name: weights[name] / total for name in names}


def adaptive_weights(baseline: Arm, challengers: Sequence[Arm]) -> dict[str, float]:
    """Each challenger's share follows the wealth of the bet that it is better."""
    evidence = [challenger.score.evidence() for challenger in challengers]
    total = log_total(evidence)
    weights = {baseline.name: BASELINE_SHARE}
    for challenger, own in zip(challengers, evidence, strict=True):
        share = (1 - EXPLORATION) * exp(own - total) + EXPLORATION / len(challengers)
        # Rounded, because every run logs them.
        weights[challenger.name] = round((1 - BASELINE_SHARE) * share, 4)
    weights[baseline.name] = round(1.0 - sum(weights[challenger.name] for challenger in challengers), 4)
    return dict(sorted(weights.items()))


def shifts_materially(before: Mapping[str, float], after: Mapping[str, float]) -> bool:
    return sum(abs(after[name] - before[name]) for name in after) / 2 >= MATERIAL_SHIFT
