"""All that an experiment's tests need, as sums over its units of evidence.

With c an arm's chance and r = credit / c, the comparison of arm k with the baseline has the exposure e = min(c_k, c_0)
and the stake e (r_k - r_0). Whatever the prediction, stake * (outcome - prediction) lies in [-1, 1], and its mean is e
times the arm's true gain.
"""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from strop_processors.outcomes.bet import Bet
from strop_processors.outcomes.imbalance import Imbalance
from strop_processors.outcomes.mean import Mean
from strop_processors.outcomes.task_means import Floats

# Bets: on the score, at stakes that suit its noise; and on the plain outcome.
SCORE, OUTCOME = range(2)
# Imbalances: of all draws, of the tasks' ease, and of the draws that have an outcome.
SPLIT, MIX, JUDGED_SPLIT = range(3)


class Totals(NamedTuple):
    """One arm's. A residual is an outcome less its prediction."""

    units: float
    # By the chances.
    due: float
    successes: float
    judged: float
    residuals: float
    squared_residuals: float
    # Of the bet on the score, before scaling.
    noise: float
    exposure: float

    @property
    def failures(self) -> float:
        return max(0.0, self.units - self.successes)


class Stakes:
    """A row for each unit and a column for each arm. An arm that is out of play gets nothing."""

    def __init__(self, chances: Floats, credits: Floats, in_play: Floats) -> None:
        self.chances, self.credits = chances * in_play, credits * in_play
        self.exposure = np.minimum(self.chances, chances[:, :1])
        inverse = 1.0 / np.maximum(chances, 1e-12)
        # What the unit weighs as the arm's, and as the baseline's. Both follow a changing split alike.
        self.own = self.exposure * credits * inverse
        self.baseline = self.exposure * (credits * inverse)[:, :1]
        self.stake = self.own - self.baseline
        self.variance = self.exposure**2 * (inverse + inverse[:, :1])


class Sums(Struct):
    """Each array has a row for each arm. The baseline's own bets and imbalances mean nothing."""

    totals: Floats
    bets: Floats
    imbalances: Floats
    # For the arm, for the baseline beside it and for the runs that count for both; and for each measure.
    means: Floats
    # All settled units, and those of them that have an outcome.
    units: int = 0
    size: int = 0

    @classmethod
    def zero(cls, arms: int, measures: int) -> Self:
        shapes = (len(Totals._fields),), (2, 5), (3, 2), (3, measures, len(Mean._fields))
        totals, bets, imbalances, means = (np.zeros((arms, *shape)) for shape in shapes)
        return cls(totals, bets, imbalances, means)

    def copy(self) -> "Sums":
        return Sums(
            self.totals.copy(), self.bets.copy(), self.imbalances.copy(), self.means.copy(), self.units, self.size
        )

    def since(self, earlier: "Sums") -> "Sums":
        return Sums(*(now - then for now, then in zip(astuple(self), astuple(earlier), strict=True)))

    def add_draws(self, stakes: Stakes, ease: Floats, amounts: Floats) -> None:
        """What never changes about a unit. `amounts` has a column for each measure, with NaN for unknown."""
        self.units += len(ease)
        self.totals[:, 0] += stakes.credits.sum(axis=0)
        self.totals[:, 1] += stakes.chances.sum(axis=0)
        self._add_imbalance(SPLIT, stakes, np.ones(len(ease)))
        self._add_imbalance(MIX, stakes, ease)
        known = ~np.isnan(amounts)
        values = np.where(known, amounts, 0.0)
        powers = np.stack([known, values, values * values], axis=2).reshape(len(ease), -1)
        for side, weights in enumerate((stakes.own, stakes.baseline, np.sqrt(stakes.own * stakes.baseline))):
            shape = len(self.totals), -1, 3
            self.means[:, side, :, :2] += (weights.T @ powers).reshape(shape)[..., :2]
            self.means[:, side, :, 2:] += ((weights * weights).T @ powers).reshape(shape)

    def add_outcomes(
        self, stakes: Stakes, successes: Floats, judged: Floats, residuals: Floats, scales: Floats, sign: int
    ) -> None:
        """What a mark or a score may change: sign -1 takes it back. `residuals` has a row for each bet.

        `judged` is 1 for a unit that has an outcome, and 0 for one whose residuals are 0 for lack of it.
        """
        self.size += sign * int(judged.sum())
        outcome = residuals[OUTCOME]
        self.totals[:, 2:6] += sign * stakes.credits.T @ np.stack([successes, judged, outcome, outcome**2], axis=1)
        self.totals[:, 6] += sign * residuals[SCORE] ** 2 @ stakes.stake**2
        self.totals[:, 7] += sign * judged @ stakes.exposure
        self._add_imbalance(JUDGED_SPLIT, stakes, judged, sign)
        for bet, scale in ((SCORE, scales * judged), (OUTCOME, judged)):
            terms = stakes.stake * (scale * residuals[bet])[:, None]
            squares = terms * terms
            powers = np.stack([terms, squares, squares * terms, squares * squares, stakes.exposure * scale[:, None]])
            self.bets[:, bet] += sign * powers.sum(axis=1).T

    def of(self, arm: int) -> Totals:
        return Totals(*self.totals[arm].tolist())

    def bet(self, arm: int, which: int, shares: tuple[float, ...]) -> Bet:
        return Bet(shares, *self.bets[arm, which].tolist())

    def imbalance(self, arm: int, which: int) -> Imbalance:
        return Imbalance(*self.imbalances[arm, which].tolist())

    def mean(self, arm: int, measure: int) -> tuple[Mean, Mean, Mean]:
        """The arm's; the baseline's over the same stretch of runs; and the sums over runs that count for both."""
        own, baseline, shared = self.means[arm, :, measure].tolist()
        return Mean(*own), Mean(*baseline), Mean(*shared)

    def _add_imbalance(self, which: int, stakes: Stakes, values: Floats, sign: int = 1) -> None:
        self.imbalances[:, which, 0] += sign * values @ stakes.stake
        self.imbalances[:, which, 1] += sign * values**2 @ stakes.variance
