"""The test of whether a treatment that was drawn at random changes an outcome."""

from math import log1p

from msgspec import Struct

from strop_processors.outcomes.evidence import BET_SIZES, FOCUSED, crossing, data_needed, log_total

BETTER, WORSE = 1, -1

# For a size s and z >= -1, log(1 + s z) >= s z - (s z)^2 / 2 + (s z)^3 / 3 - c z^4, with equality at z = -1.
_SERIES = tuple(
    (size, size**2 / 2, size**3 / 3, -log1p(-size) - size - size**2 / 2 - size**3 / 3) for size in BET_SIZES
)
# No bet size earns more evidence than (sum of z)^2 / (_CEILING * sum of z^2).
_CEILING = 4 * (max(BET_SIZES) - log1p(max(BET_SIZES))) / max(BET_SIZES) ** 2


def stake_and_exposure(treated: bool, chance: float) -> tuple[float, float]:
    """What `Bet.add` needs to know of a draw that gave the treatment with this chance."""
    return (treated - chance) / max(chance, 1.0 - chance), min(chance, 1.0 - chance)


class Bet(Struct, gc=False):
    """Bets on z = stake * (outcome - prediction), whose mean is exposure * (the treatment's effect).

    Outcome and prediction lie in [0, 1], and the prediction is made before the draw is known. Against the claim that
    the effect is at most d, the wealth at size s is prod(1 + s z) * exp(-s d sum(exposure)) (after Waudby-Smith and
    Ramdas, "Estimating means of bounded random variables by betting"). Only the first four power sums of z are kept.
    They bound the product tightly from below, for every size, margin and direction, and a term can be taken back.

    >>> from random import Random
    >>> from strop_processors.outcomes.evidence import evidence_needed
    >>> bet, rng = Bet(), Random(1)
    >>> for _ in range(2000):
    ...     treated = rng.random() < 0.5
    ...     stake, exposure = stake_and_exposure(treated, 0.5)
    ...     bet.add(stake * ((rng.random() < 0.5 + 0.15 * treated) - 0.5), exposure)
    >>> bet.reaches(evidence_needed(0.99)), bet.reaches(evidence_needed(0.9), side=WORSE)
    (True, False)
    >>> low, high = bet.interval(evidence_needed(0.95))
    >>> 0 < low < 0.15 < high
    True
    """

    shares: tuple[float, ...] = FOCUSED
    total: float = 0.0
    squares: float = 0.0
    cubes: float = 0.0
    fourths: float = 0.0
    exposure: float = 0.0

    def add(self, z: float, exposure: float) -> None:
        square = z * z
        self.total += z
        self.squares += square
        self.cubes += square * z
        self.fourths += square * square
        self.exposure += exposure

    def remove(self, z: float, exposure: float) -> None:
        square = z * z
        self.total -= z
        self.squares -= square
        self.cubes -= square * z
        self.fourths -= square * square
        self.exposure -= exposure

    @property
    def effect(self) -> float | None:
        return self.total / self.exposure if self.exposure > 1e-9 else None

    def evidence(self, than: float = 0.0, side: int = BETTER) -> float:
        """That the effect is above `than`, or below it for the side WORSE."""
        return log_total(self._log_wealths(than, side))

    def reaches(self, needed: float, than: float = 0.0, side: int = BETTER) -> bool:
        """Whether `evidence` exceeds a positive threshold. Quick when it is far from it."""
        lead = side * (self.total - than * self.exposure)
        return lead > 0.0 and lead * lead > _CEILING * needed * self.squares and self.evidence(than, side) > needed

    def interval(self, needed: float) -> tuple[float, float]:
        """The effects that are not rejected, from either side, with this much evidence."""
        slopes = [size * self.exposure for size in BET_SIZES]
        below, above = (crossing(self._log_wealths(0.0, side), slopes, needed) for side in (BETTER, WORSE))
        return (-1.0, 1.0) if below is None or above is None else (max(-1.0, -below), min(1.0, above))

    def data_needed(self, needed: float, than: float = 0.0, side: int = BETTER) -> float | None:
        """How many times the data so far would reach the threshold if it went on alike; None if it never would."""
        return data_needed(self.shares, self._log_wealths(than, side), needed)

    def _log_wealths(self, than: float, side: int) -> list[float]:
        lead, cubes = side * (self.total - than * self.exposure), side * self.cubes
        squares, fourths = self.squares, self.fourths
        return [
            share + a * lead - b * squares + c * cubes - d * fourths
            for share, (a, b, c, d) in zip(self.shares, _SERIES, strict=True)
        ]
