"""Whether runs that carry an active lesson succeed as often as runs did without it."""

from math import log, sqrt
from typing import Self

from msgspec import Struct

START = 0.5
# The fall in the success rate that trust is tuned to notice.
HARM = 0.15
# The log-likelihood that separates no trust from full trust.
SPAN = 20.0
_HIGHEST_USUAL = 0.98


class Trust(Struct):
    """A CUSUM scaled to [0, 1]. Each run adds log(P(outcome | usual rate) / P(outcome | harmed rate)) / SPAN.

    The usual rate is that of runs without the lesson, less one standard error, so that a lucky or short past does not
    count against the lesson.

    >>> trust = Trust.against(successes=160, runs=200)
    >>> for run in range(100):
    ...     trust.add(run % 5 != 0)
    >>> round(trust.value, 2)
    0.87
    >>> for run in range(100):
    ...     trust.add(run % 5 == 0)
    >>> trust.value < 0.1
    True
    """

    usual: float
    gain: float
    loss: float
    value: float

    @classmethod
    def against(cls, successes: int, runs: int, value: float = START) -> Self:
        rate = (successes + 1) / (runs + 2)
        usual = min(rate - sqrt(rate * (1 - rate) / (runs + 3)), _HIGHEST_USUAL)
        harmed = max(usual - HARM, usual / 2)
        return cls(usual, log(usual / harmed) / SPAN, log((1 - harmed) / (1 - usual)) / SPAN, value)

    def add(self, success: bool) -> None:
        self.value = min(1.0, self.value + self.gain) if success else max(0.0, self.value - self.loss)

    def take_back(self, success: bool) -> None:
        self.value = max(0.0, self.value - self.gain) if success else min(1.0, self.value + self.loss)
