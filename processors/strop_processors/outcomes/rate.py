"""Tests and intervals for one success rate, valid however often they are looked at."""

from math import log1p

from strop_processors.outcomes.evidence import BET_SIZES, BROAD, data_needed, log_total

_SIZES = tuple((share, size, log1p(-size)) for share, size in zip(BROAD, BET_SIZES, strict=True))
_SMALLEST_FLOOR = 1e-9
_HALVINGS = 12


def evidence_above(floor: float, successes: float, failures: float) -> float:
    """That the rate exceeds the floor. The wealth at size s is prod(1 + s (y - floor) / floor).

    An outcome between 0 and 1 may count as part success and part failure: that only understates the evidence.

    >>> evidence_above(0.8, 180, 20) > 2.3 > evidence_above(0.8, 18, 2)
    True
    """
    return log_total(_log_wealths(floor, successes, failures))


def data_needed_above(floor: float, successes: float, failures: float, needed: float) -> float | None:
    """How many times the data so far would reach the threshold if it went on alike; None if it never would."""
    return data_needed(BROAD, _log_wealths(floor, successes, failures), needed)


def rate_interval(successes: float, failures: float, needed: float) -> tuple[float, float]:
    """The rates that are not rejected, from either side, with this much evidence.

    >>> [round(end, 2) for end in rate_interval(180, 20, needed=3.0)]
    [0.83, 0.96]
    """
    return _lowest_rate(successes, failures, needed), 1.0 - _lowest_rate(failures, successes, needed)


def _lowest_rate(successes: float, failures: float, needed: float) -> float:
    if successes <= 0.0:
        return 0.0
    rejected, plausible = 0.0, successes / (successes + failures)
    for _ in range(_HALVINGS):
        middle = (rejected + plausible) / 2
        if evidence_above(middle, successes, failures) > needed:
            rejected = middle
        else:
            plausible = middle
    return rejected


def _log_wealths(floor: float, successes: float, failures: float) -> list[float]:
    odds = (1.0 - floor) / max(floor, _SMALLEST_FLOOR)
    return [share + successes * log1p(size * odds) + failures * loss for share, size, loss in _SIZES]
