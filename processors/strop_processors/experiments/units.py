"""The unit of evidence: one run, or the runs that share a sticky key."""

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from strop_processors.experiments.draws import Draw

_KEY_BITS = 2**21


class Unit(Struct, gc=False):
    """Sums over the unit's runs. `outcomes` and `scores` cover the `judged` ones, whose outcome is known."""

    draw: Draw
    expected: float
    # A run's score is its outcome times its bonus for speed and cost.
    bonus: float
    successes: float
    judged: int
    outcomes: float
    scores: float
    runs: int = 1
    settled: bool = False
    later_bonuses: dict[str, float] | None = None

    def change(self, success: bool, outcome: float | None, bonus: float, sign: int) -> None:
        """Add a run's labels, or take them out with sign -1."""
        self.successes += sign * success
        if outcome is not None:
            self.judged += sign
            self.outcomes += sign * outcome
            self.scores += sign * outcome * bonus

    def bonus_of(self, run_id: str) -> float:
        return (self.later_bonuses or {}).get(run_id, self.bonus)


class SeenKeys:
    """A bit for each hash of a key, so that no key ever counts twice.

    A new key that collides is left out. That is unrelated to its strategy, and so costs time but biases nothing.
    """

    __slots__ = ("bits",)

    def __init__(self) -> None:
        self.bits = bytearray(_KEY_BITS // 8)

    def add(self, key: str) -> bool:
        """Whether the key is new."""
        index, bit = divmod(xxh3_64_intdigest(key.encode()) % _KEY_BITS, 8)
        byte = self.bits[index]
        self.bits[index] = byte | 1 << bit
        return not byte >> bit & 1
