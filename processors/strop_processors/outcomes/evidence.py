"""Evidence: the logarithm of the wealth of a bet against a claim, which starts at 1.

If the claim is true the bet is fair, and by Ville's inequality the chance that its wealth ever reaches 1 / a is at most
a. So the evidence may be looked at after every run. Wealth is spread over several bet sizes, because the best size
depends on the effect.
"""

from collections.abc import Sequence
from math import exp, expm1, log

BET_SIZES = (0.01, 0.025, 0.05, 0.08, 0.12, 0.17, 0.245, 0.45, 0.8)
# The logarithm of each size's share of the wealth. FOCUSED suits gains of 3 to 10 points in a noisy outcome; BROAD
# also suits an outcome that hardly varies, such as the success of an agent that rarely fails.
FOCUS = 0.245
FOCUSED = tuple(map(log, (0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.7, 0.07, 0.015)))
BROAD = tuple(map(log, (0.02, 0.03, 0.04, 0.06, 0.09, 0.15, 0.21, 0.22, 0.18)))


def evidence_needed(confidence: float, claims: float = 1) -> float:
    """The evidence at which any of several claims can be rejected with this confidence in all.

    >>> round(confidence_of(evidence_needed(0.9, claims=4), claims=4), 6)
    0.9
    """
    return log(claims / (1.0 - confidence))


def confidence_of(evidence: float, claims: float = 1) -> float:
    surplus = evidence - log(claims)
    return -expm1(-surplus) if surplus > 0.0 else 0.0


def log_total(logs: Sequence[float]) -> float:
    """log(sum(exp(x))), which neither overflows nor sticks at zero."""
    largest, total = max(logs), 0.0
    for value in logs:
        total += exp(value - largest)
    return largest + log(total)


def data_needed(shares: Sequence[float], log_wealths: Sequence[float], needed: float) -> float | None:
    """How many times the data so far would reach the threshold if it went on alike; None if it never would."""
    return crossing(shares, [wealth - share for wealth, share in zip(log_wealths, shares, strict=True)], needed)


def crossing(starts: Sequence[float], slopes: Sequence[float], needed: float) -> float | None:
    """The x at which the wealths exp(start + slope x) that grow add up to the evidence needed; None if none grows."""
    lines = [(start, slope) for start, slope in zip(starts, slopes, strict=True) if slope > 1e-9]
    if not lines:
        return None
    # Newton's method, from the right of a convex function's root: every step errs on the safe side.
    x = min((needed - start) / slope for start, slope in lines)
    for _ in range(3):
        total = growth = 0.0
        for start, slope in lines:
            wealth = exp(start + slope * x - needed)
            total += wealth
            growth += slope * wealth
        x -= log(total) * total / growth
    return x
