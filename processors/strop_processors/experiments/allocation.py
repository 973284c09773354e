"""How an experiment's traffic is split."""

from collections.abc import Mapping, Sequence
from math import exp

from strop_processors.outcomes.evidence import log_total

BASELINE_SHARE = 0.4
# Of the challengers' share, this part is spread evenly, so that none is starved.
EXPLORATION = 0.1
MATERIAL_SHIFT = 0.08


def normalised(weights: Mapping[str, float]) -> dict[str, float]:
    names = sorted(weights)
    total = sum(weights[name] for name in names)
    return {name: weights[name] / total for name in names}


def adaptive_weights(baseline: str, evidence: Mapping[str, float]) -> dict[str, float]:
    """Each challenger's share follows the wealth of the bet that it wins."""
    total = log_total(list(evidence.values()))
    shares = {
        name: (1 - EXPLORATION) * exp(own - total) + EXPLORATION / len(evidence) for name, own in evidence.items()
    }
    return _with_baseline(baseline, {name: (1 - BASELINE_SHARE) * share for name, share in shares.items()})


def stage_weights(baseline: str, challengers: Sequence[str], share: float) -> dict[str, float]:
    """
    >>> stage_weights("a", ["b", "c"], 0.05)
    {'a': 0.95, 'b': 0.025, 'c': 0.025}
    """
    return _with_baseline(baseline, dict.fromkeys(challengers, share / len(challengers)), digits=6)


def shifts_materially(before: Mapping[str, float], after: Mapping[str, float]) -> bool:
    return sum(abs(after[name] - before[name]) for name in after) / 2 >= MATERIAL_SHIFT


def moves_keys_one_way(baseline: str, before: Mapping[str, float], after: Mapping[str, float]) -> bool:
    """Whether sticky keys only leave the baseline: every challenger's odds against it grow, and by one factor."""
    growth = [after[it] / after[baseline] * before[baseline] / before[it] for it in after if it != baseline]
    return min(growth) >= 1 - 1e-9 and max(growth) <= min(growth) * (1 + 1e-3)


def in_words(weights: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {100 * weight:.3g}%" for name, weight in weights.items())


def _with_baseline(baseline: str, challengers: Mapping[str, float], digits: int = 4) -> dict[str, float]:
    # Rounded, because every run logs them.
    weights = {name: round(share, digits) for name, share in challengers.items()}
    weights[baseline] = round(1.0 - sum(weights.values()), digits)
    return dict(sorted(weights.items()))
