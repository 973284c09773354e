"""Runs that share a sticky key share one draw, so together they are one unit of evidence."""

from collections.abc import Sequence
from itertools import islice

from msgspec import Struct, field

from strop_processors.experiments.draws import Draw
from strop_schemas.canonical import key_of
from strop_schemas.redaction import hashed_key

# A key gathers its runs until at least this many more runs of the experiment have arrived.
KEY_WINDOW = 100
KEYS = 50_000
_KEY_BITS = 2**21
_CROSSED = -1


class Key(Struct, array_like=True, gc=False):
    arm: int
    # The number of the run that began its unit.
    first_run: int
    # The baseline's chance then; 0 once no later draw can be derived from it.
    baseline_chance: float
    # A hash of what each arm would have given that run.
    picks: int


class StickyKeys(Struct):
    """Knows at least the last KEYS new keys, and has a bit for the hash of every key, so that none counts twice.

    A new key whose bit is taken is left out. That is unrelated to its strategy, and so costs time but biases nothing.
    """

    known: dict[int, Key] = {}
    bits: bytearray = field(default_factory=lambda: bytearray(_KEY_BITS // 8))
    # Keys that came back with another strategy, with no change of shares to explain it.
    crossed: int = 0
    left_play: list[int] = []

    def unit_of(self, name: str, run: int, draw: Draw, picks: Sequence[str]) -> tuple[int | None, Draw]:
        """The first run of the unit that this run belongs to, if any; and the draw by which a new unit counts."""
        number, new = key_of(hashed_key(name)), Key(draw.arm, run, draw.chances[0], key_of("\0".join(picks)))
        key = self.known.get(number)
        if key is None:
            return (run if self._add(number, new) else None), draw
        if key.picks != new.picks or key.arm == _CROSSED or key.arm in self.left_play:
            return None, draw
        if key.arm == 0 and new.baseline_chance < key.baseline_chance - 1e-6:
            self.known[number] = new
            return run, draw.given_baseline_at(key.baseline_chance)
        if key.arm == new.arm:
            return key.first_run, draw
        # A client that has not yet heard of a larger share moves a key back.
        is_stale = new.arm == 0 and new.baseline_chance > key.baseline_chance + 1e-6
        if not is_stale and (key.arm or key.baseline_chance):
            key.arm, self.crossed = _CROSSED, self.crossed + 1
        return None, draw

    def take_out(self, arm: int) -> None:
        self.left_play.append(arm)
        for key in self.known.values():
            if key.arm == 0:
                key.baseline_chance = 0.0

    def forget(self) -> None:
        self.known, self.bits = {}, bytearray()

    def _add(self, number: int, key: Key) -> bool:
        index, bit = divmod(number % _KEY_BITS, 8)
        if self.bits[index] >> bit & 1:
            return False
        self.bits[index] |= 1 << bit
        if len(self.known) == 2 * KEYS:
            self.known = dict(islice(self.known.items(), KEYS, None))
        self.known[number] = key
        return True
