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


def describe_change(measure: str, before: float, after: float) -> str:
    """
    >>> describe_change("success", 0.93, 0.55), describe_change("duration_ms", 800, 2400)
    ('Success fell from 93% to 55%', 'Typical duration rose from 800 ms to 2.4 s')
    """
    verb = "rose" if after > before else "fell"
    return f"{name_of(measure)} {verb} from {shown(measure, before)} to {shown(measure, after)}"


def name_of(measure: str) -> str:
    names = {SUCCESS: "Success", COST: "Typical cost", DURATION: "Typical duration"}
    return names.get(measure) or f"The {measure.replace(':', ' ', 1)}"


def shown(measure: str, value: float) -> str:
    if measure == COST:
        return f"${_three_digits(value)}"
    if measure == DURATION:
        return f"{_three_digits(value)} ms" if value < 1_000 else f"{_three_digits(value / 1_000)} s"
    return f"{value:.0%}" if measure == SUCCESS else f"{value:.2f}"


def _three_digits(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")
