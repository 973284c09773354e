"""What the weights that a run logged mean for each arm of its experiment."""

from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from strop_processors.outcomes.task_means import Floats

_RECENT_DRAWS = 1_024


class Draw(NamedTuple):
    """By arm, with the baseline first.

    `credits` says how far the run counts as each arm's. It is 1 for the one drawn. Where two tables pick the same
    strategy, they share the run by their chances. Either way credit / chance has the mean 1.
    """

    chances: list[float]
    credits: list[float]

    @property
    def arm(self) -> int:
        """The first that it counts for."""
        return next(arm for arm, credit in enumerate(self.credits) if credit)

    def given_baseline_at(self, earlier_chance: float) -> "Draw":
        """For a sticky key that kept the baseline when that had a larger chance: it is drawn again, among those."""
        stays = self.chances[0] / earlier_chance
        moves = (1.0 - stays) / (1.0 - self.chances[0])
        return Draw([stays, *(chance * moves for chance in self.chances[1:])], self.credits)


def draw_of(
    strategy: str | None, weights: Mapping[str, float], picks: Sequence[str], shares: Sequence[float] | None
) -> Draw | None:
    """None if the weights could not have drawn the strategy. `picks` holds what each arm would have given the run.

    With tables among the arms, the weights are those of the picks, and `shares` are the arms' own. The chances are then
    the same in every context, so that contexts count by their traffic.

    >>> draw_of("b", {"a": 3, "b": 1}, ["a", "b"], None)
    Draw(chances=[0.75, 0.25], credits=[0.0, 1.0])
    >>> draw_of("a", {"a": 1.0}, ["a", "a"], [0.75, 0.25])
    Draw(chances=[0.75, 0.25], credits=[0.75, 0.25])
    """
    if strategy is None or strategy not in picks or not weights.get(strategy):
        return None
    total = sum(weights.get(pick, 0.0) for pick in dict.fromkeys(picks))
    logged = [weights.get(pick, 0.0) / total for pick in picks]
    chances = logged if shares is None else list(map(min, logged, shares))
    credits = [
        chance / of if pick == strategy else 0.0 for pick, chance, of in zip(picks, chances, logged, strict=True)
    ]
    return Draw(chances, credits) if any(credits) else None


class DrawTable(Struct):
    """Each distinct draw once, so that a run needs only its number."""

    packed: bytearray = field(default_factory=bytearray)
    recent: dict[bytes, int] = {}

    def number(self, draw: Draw) -> int:
        packed = array("d", draw.chances + draw.credits).tobytes()
        if (number := self.recent.get(packed)) is None:
            if len(self.recent) == _RECENT_DRAWS:
                self.recent = {}
            number = self.recent[packed] = len(self.packed) // len(packed)
            self.packed += packed
        return number

    def look_up(self, numbers: NDArray[np.uint32], arms: int) -> tuple[Floats, Floats]:
        """The chances and the credits, with a row for each number."""
        found = np.frombuffer(self.packed).reshape(-1, 2, arms)[numbers]
        return found[:, 0], found[:, 1]

    def keep_only(self, numbers: NDArray[np.uint32], arms: int) -> NDArray[np.intp]:
        """Returns their new numbers."""
        kept, renumbered = np.unique(numbers, return_inverse=True)
        self.packed, self.recent = bytearray(np.frombuffer(self.packed).reshape(-1, 2 * arms)[kept].tobytes()), {}
        return renumbered
