"""One strategy in an experiment, and its comparison with the baseline."""

from typing import Literal

from river import stats

from strop_processors.outcomes.bet import Bet
from strop_processors.outcomes.evidence import BROAD
from strop_processors.outcomes.imbalance import Imbalance
from strop_schemas.strategies import Config

ArmStatus = Literal["baseline", "testing", "won", "dropped", "rejected"]


class Arm:
    """The bets and imbalances compare a challenger with the baseline. The baseline's own stay empty."""

    __slots__ = (
        "config",
        "cost_usd",
        "duration_ms",
        "last_heard",
        "mix",
        "name",
        "outcome",
        "runs",
        "score",
        "settled",
        "split",
        "status",
        "successes",
        "tokens",
    )

    def __init__(self, name: str, config: Config, status: ArmStatus) -> None:
        self.name = name
        self.config = config
        self.status = status
        self.runs = 0
        self.duration_ms, self.cost_usd, self.tokens = stats.Mean(), stats.Mean(), stats.Mean()
        # Of the units that have left the settling window.
        self.settled = 0
        self.successes = 0.0
        self.score, self.outcome = Bet(), Bet(BROAD)
        self.split, self.mix = Imbalance(), Imbalance()
        # For this arm and for the baseline: its runs when they were last seen to rise, and `split.excess` then.
        self.last_heard = [(0, 0.0), (0, 0.0)]

    @property
    def in_play(self) -> bool:
        return self.status not in ("dropped", "rejected")

    @property
    def failures(self) -> float:
        return max(0.0, self.settled - self.successes)

    def mean(self, measure: str) -> float | None:
        """Of `duration_ms`, `cost_usd` or `tokens`, over the runs that reported it."""
        mean = getattr(self, measure)
        return float(mean.get()) if mean.n else None
