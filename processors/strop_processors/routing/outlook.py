"""What the predictions say of whole tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from strop_processors.routing.choice import Candidate, Choice, cheapest, segments_of, simplest
from strop_processors.routing.keys import Key
from strop_processors.routing.model import Cell, Floats, Prediction

# Standard errors: by which a strategy must lead to be chosen for its outcome, and trail to be explored no more.
_LEADS_BY, _TRAILS_BY = 1.0, 2.5
# Until it has this many runs in a cell, a strategy is explored there whatever other cells say.
_LEAST_RUNS = 15
# A second key that changes outcomes by less would only split the table by noise.
_LEAST_KEY_EFFECT = 0.04
# A small context must not pay for the whole saving, though the average would hide it.
MOST_LOSS_IN_A_CONTEXT = 0.12


@dataclass
class Outlook:
    """Arrays have a row for each cell and a column for each strategy. `amount` is what a table should lower, if any."""

    keys: Sequence[Key]
    cells: Sequence[Cell]
    # Of all runs, with those that are in no cell.
    shares: Floats
    outcome: Prediction
    amount: Floats | None

    @property
    def baseline(self) -> Choice:
        return np.zeros(len(self.cells), np.intp)

    def total(self, values: Floats, choice: Choice) -> float:
        return float(self.shares @ values[np.arange(len(choice)), choice])

    def loss(self, choice: Choice, against: Choice) -> float:
        return self.total(self.outcome.mean, against) - self.total(self.outcome.mean, choice)

    def error(self, choice: Choice, against: Choice) -> float:
        """The standard error of `loss`."""
        variance = self.outcome.variance * (self.shares * (choice != against))[:, None]
        return float(np.sqrt(self.total(variance, choice) + self.total(variance, against)))

    def benefit(self, choice: Choice, against: Choice) -> float:
        """The share of the baseline's amount that is saved, or with no amount the gain in outcome."""
        if self.amount is None:
            return -self.loss(choice, against)
        saved = self.total(self.amount, against) - self.total(self.amount, choice)
        return saved / self.total(self.amount, self.baseline)

    def best(self, allowed_loss: float) -> Candidate:
        def choose(members: Floats) -> Choice:
            traffic = members * self.shares
            outcomes = traffic @ self.outcome.mean
            if self.amount is not None:
                is_fair = outcomes >= outcomes[:, :1] - MOST_LOSS_IN_A_CONTEXT * traffic.sum(axis=1)[:, None]
                return cheapest(outcomes, np.where(is_fair, traffic @ self.amount, np.inf), allowed_loss)
            variance = traffic**2 @ self.outcome.variance
            lead = outcomes - outcomes[:, :1] - _LEADS_BY * np.sqrt(variance + variance[:, :1])
            lead[:, 0] = 0
            choice: Choice = lead.argmax(axis=1)
            return choice

        combinable = [key for key in range(len(self.keys)) if self._effect_of(key) > _LEAST_KEY_EFFECT]
        return simplest(self.keys, self.cells, combinable, choose, lambda choice: self.benefit(choice, self.baseline))

    def contenders(self, allowed_loss: float) -> NDArray[np.bool_]:
        """Which strategies may yet prove the best of their cell."""
        worth = self.outcome.mean
        if self.amount is not None:
            worth = worth - self._exchange_rate(self.amount, allowed_loss) * self.amount
        leader = np.arange(len(worth)), worth.argmax(axis=1)
        error = np.sqrt(self.outcome.variance + self.outcome.variance[leader][:, None])
        contenders: NDArray[np.bool_] = worth[leader][:, None] - worth <= _TRAILS_BY * error
        return contenders | (self.outcome.runs < _LEAST_RUNS)

    def doubt(self, contenders: NDArray[np.bool_]) -> float:
        """The standard error of a table's loss, if it left the baseline in every cell where another may be best."""
        # By the runs alone, since a model's confidence in itself should not end its own exploration.
        others, each = contenders[:, 1:], self.outcome.run_variance / (self.outcome.runs + 1)
        variance = each[:, 0] + np.where(others, each[:, 1:], np.inf).min(axis=1)
        return float(np.sqrt(self.shares**2 @ np.where(others.any(axis=1), variance, 0.0)))

    def _effect_of(self, key: int) -> float:
        """How far a strategy's lead over the baseline varies with this key while the others stay as they are."""
        _, members = segments_of(self.cells, [other for other in range(len(self.keys)) if other != key])
        traffic, lead = members * self.shares, self.outcome.mean - self.outcome.mean[:, :1]
        usual = members.T @ (traffic @ lead / traffic.sum(axis=1)[:, None])
        return float(np.sqrt(self.shares @ (lead - usual) ** 2).max())

    def _exchange_rate(self, amount: Floats, allowed_loss: float) -> float:
        """The outcome that a unit of the amount is worth, when as much is saved as the allowed loss permits."""
        rates = np.geomspace(1e-3, 1, 40) / np.average(amount[:, 0], weights=self.shares)
        losses = [self.loss((self.outcome.mean - rate * amount).argmax(axis=1), self.baseline) for rate in rates]
        reached = max((loss for loss in losses if loss <= allowed_loss), default=losses[0])
        # Many rates give that table. At the highest, the next cell would be undecided however bad it is.
        return float(np.median(rates[np.array(losses) == reached]))
