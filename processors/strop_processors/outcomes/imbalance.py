"""Whether a draw was as random as it claims."""

from math import expm1, log, sqrt

from msgspec import Struct

_SIZES = tuple((size, expm1(size) - size) for size in (2.0**-power for power in range(-1, 7)))


class Imbalance(Struct, gc=False):
    """Sums (A - q) x over draws, where A is 1 with the claimed chance q, and x in [-1, 1] is known before the draw.

    With x = 1 it finds a wrong split, and with x the task's ease, an unbalanced mix of tasks. Given S, that sum, and V,
    the sum of q (1 - q) x^2, exp(s S - (e^s - 1 - s) V) is a fair bet at every size s (Freedman's inequality).

    >>> split = Imbalance(excess=600 * 0.5 - 400 * 0.5, variance=1000 * 0.25)
    >>> round(split.z_score, 1), split.reaches(7.0)
    (6.3, True)
    """

    excess: float = 0.0
    variance: float = 0.0

    @property
    def z_score(self) -> float:
        return self.excess / sqrt(self.variance) if self.variance > 1e-9 else 0.0

    def reaches(self, needed: float) -> bool:
        """Whether the evidence of an imbalance, in either direction, exceeds the threshold."""
        excess, variance = abs(self.excess), self.variance
        if excess * excess <= 2.0 * needed * variance:
            return False
        return max(size * excess - price * variance for size, price in _SIZES) > needed + log(2 * len(_SIZES))
