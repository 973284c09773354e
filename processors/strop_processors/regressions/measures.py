"""What is watched. Each measure becomes a loss, so that higher is always worse and one test serves them all."""

from math import exp, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strop_schemas.policy import Policy

Floats = NDArray[np.float64]

SUCCESS, SCORE, COST, DURATION = "success", "score", "cost_usd", "duration_ms"


class Scale(NamedTuple):
    """The loss of a share is 1 less it. That of an amount is its logarithm, so amounts change by ratios."""

    is_amount: bool
    # How many runs a change must last. Latency comes in bursts, and a good spell must not become the new standard.
    runs_to_worsen: int
    runs_to_improve: int

    def losses(self, values: Floats) -> Floats:
        """NaN where there is no value. An amount of 0 is none: it was not measured, or came from a cache."""
        return np.log(np.where(values > 0.0, values, np.nan)) if self.is_amount else 1.0 - values

    def value(self, loss: float) -> float:
        return exp(loss) if self.is_amount else min(1.0, max(0.0, 1.0 - loss))

    def least_change(self, policy: Policy) -> float:
        return log(policy.regression_ratio) if self.is_amount else policy.regression_drop


_SHARE = Scale(is_amount=False, runs_to_worsen=10, runs_to_improve=250)
_AMOUNT = Scale(is_amount=True, runs_to_worsen=40, runs_to_improve=1_000)


def scale_of(measure: str) -> Scale:
    return _AMOUNT if measure in (COST, DURATION) else _SHARE


def score_measure(name: str | None) -> str:
    return SCORE if name is None else f"{SCORE}:{name}"
