"""The ids of an agent's latest runs, by which repeats are dropped."""

from array import array
from collections.abc import Sequence

from msgspec import Struct, field

IDS = 20_000
_FIRST_SLOTS = 16
_MOST_SLOTS = 2**16


def _empty(slots: int) -> "array[int]":
    return array("Q", bytes(8 * slots))


def _slot_of(table: "array[int]", key: int) -> int:
    """Where the key is, or else the free slot where it belongs."""
    slot = key & len(table) - 1
    while table[slot] and table[slot] != key:
        slot = slot + 1 & len(table) - 1
    return slot


class RunIds(Struct):
    """Knows at least the last IDS ids, and at most twice as many, as 64-bit hashes in two open-addressed tables.

    Sets of the ids themselves take six times the memory, and most of a snapshot's time.
    """

    newer: array = field(default_factory=lambda: _empty(_FIRST_SLOTS))  # type: ignore[type-arg]
    older: array = field(default_factory=lambda: _empty(1))  # type: ignore[type-arg]
    count: int = 0

    def admit(self, keys: Sequence[int]) -> list[int]:
        """Take in these hashes of ids, and return the indexes of those that it knew."""
        repeats: list[int] = []
        done = 0
        while done < len(keys):
            newer, older, known = self.newer, self.older, len(repeats)
            mask, older_mask, room = len(newer) - 1, len(older) - 1, min(IDS, len(newer) // 2)
            taken = keys[done : done + room - self.count]
            for index, key in enumerate(taken, done):
                slot = key & mask
                if (newer[slot] and newer[slot := _slot_of(newer, key)]) or (
                    older[key & older_mask] and older[_slot_of(older, key)]
                ):
                    repeats.append(index)
                else:
                    newer[slot] = key
            done += len(taken)
            self.count += len(taken) - len(repeats) + known
            if self.count == room:
                self._make_room()
        return repeats

    def footprint(self) -> int:
        return 8 * (len(self.newer) + len(self.older))

    def _make_room(self) -> None:
        if self.count == IDS:
            self.newer, self.older, self.count = _empty(_MOST_SLOTS), self.newer, 0
            return
        keys, self.newer = self.newer, _empty(4 * len(self.newer))
        for key in filter(None, keys):
            self.newer[_slot_of(self.newer, key)] = key
