"""Every id that an agent ever accepted, with its place: what drops a repeat, and joins a late score to its run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

# A dict is quicker than arrays for a few ids, and takes eight times the memory.
FRESH_IDS = 1_024
BLOCK_IDS = 65_536
# Arrays are merged up to this size, so that a merge never needs much memory.
LARGEST_MERGE = 2**22


def id_keys(ids: Iterable[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64)


def _place_type(last_place: int) -> np.dtype[Any]:
    return np.promote_types(np.uint32, np.min_scalar_type(last_place))


class SortedIds(Struct):
    """Hashes of ids in order, and the place of each: 12 bytes an id."""

    keys: NDArray[np.uint64]
    places: NDArray[np.unsignedinteger]

    @classmethod
    def of(cls, keys: NDArray[np.uint64], places: NDArray[np.unsignedinteger]) -> Self:
        order = keys.argsort(kind="stable")
        return cls(keys[order], places[order])

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        return cls.of(np.concatenate([it.keys for it in parts]), np.concatenate([it.places for it in parts]))


class PackedIds(Struct):
    """A block as it is stored. Compressed, it takes little more than the 8 bytes an id that its hashes hold."""

    first_place: int
    last_place: int
    # The gaps between hashes, and the places from the first on. Each has a row for each byte, since high ones repeat.
    gaps: NDArray[np.uint8]
    places: NDArray[np.uint8]

    @classmethod
    def of(cls, ids: SortedIds) -> Self:
        first, last = int(ids.places.min()), int(ids.places.max())
        places = (ids.places - ids.places.min()).astype(np.min_scalar_type(last - first))
        return cls(first, last, _by_byte(np.diff(ids.keys, prepend=np.uint64(0))), _by_byte(places))

    def unpacked(self) -> SortedIds:
        places = _by_value(self.places).astype(_place_type(self.last_place))
        return SortedIds(_by_value(self.gaps).cumsum(dtype=np.uint64), places + places.dtype.type(self.first_place))


def _by_byte(values: NDArray[Any]) -> NDArray[np.uint8]:
    return values.view(np.uint8).reshape(len(values), -1).T.copy()


def _by_value(rows: NDArray[np.uint8]) -> NDArray[Any]:
    return rows.T.copy().view(f"<u{len(rows)}").ravel()


def _stack(levels: list[SortedIds], newest: SortedIds) -> None:
    """Levels shrink by half or more, so there are few to search and an id is merged a few times in its life."""
    while levels and (size := len(levels[-1].keys)) <= 2 * len(newest.keys) and size < LARGEST_MERGE // 2:
        newest = SortedIds.merged([levels.pop(), newest])
    levels.append(newest)


class IdIndex(Struct):
    """A log-structured merge tree. Ids close into blocks that never change, so a snapshot writes each block once."""

    fresh: dict[int, int] = {}
    # What is not in a block yet, oldest first.
    open_levels: list[SortedIds] = []
    # The blocks that are stored apart from the state, by name, and those that are not.
    saved_blocks: list[str] = []
    unsaved_blocks: list[PackedIds] = []
    # All the blocks, merged for searching. Never saved.
    closed_levels: list[SortedIds] = []

    def find(self, keys: NDArray[np.uint64]) -> dict[int, int]:
        """The places of those that are known."""
        found: dict[int, int] = {}
        if self.open_levels or self.closed_levels:
            wanted = np.sort(keys)
            for level in (*self.closed_levels, *self.open_levels):
                rows = level.keys.searchsorted(wanted, side="right") - 1
                if len(rows := rows[level.keys[rows] == wanted]):
                    found.update(zip(level.keys[rows].tolist(), level.places[rows].tolist(), strict=True))
        return found | {key: self.fresh[key] for key in self.fresh.keys() & keys.tolist()} if self.fresh else found

    def are_new(self, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Those that are not known, and are no repeat among themselves."""
        in_order = np.sort(keys)
        if not (known := self.find(in_order)) and (in_order[1:] != in_order[:-1]).all():
            return np.ones(len(keys), bool)
        is_first = np.zeros(len(keys), bool)
        is_first[np.unique(keys, return_index=True)[1]] = True
        return is_first & ~np.isin(keys, np.fromiter(known, np.uint64))

    def add(self, keys: NDArray[np.uint64], places: NDArray[np.int64]) -> None:
        if len(self.fresh) + len(keys) < FRESH_IDS:
            self.fresh.update(zip(keys.tolist(), places.tolist(), strict=True))
            return
        fresh, self.fresh, width = self.fresh, {}, _place_type(int(places[-1]))
        keys = np.concatenate([np.fromiter(fresh, np.uint64), keys])
        newest = SortedIds.of(keys, np.concatenate([np.fromiter(fresh.values(), width), places.astype(width)]))
        _stack(self.open_levels, newest)
        if sum(len(level.keys) for level in self.open_levels) >= BLOCK_IDS:
            block, self.open_levels = SortedIds.merged(self.open_levels), []
            self.unsaved_blocks.append(PackedIds.of(block))
            self.add_block(block)

    def add_block(self, block: SortedIds) -> None:
        _stack(self.closed_levels, block)

    def up_to(self, place: int) -> Iterator[SortedIds]:
        """The ids of a checkpoint's index as far as that place, in blocks."""
        fresh = SortedIds.of(np.fromiter(self.fresh, np.uint64), np.fromiter(self.fresh.values(), np.uint64))
        for ids in chain(map(PackedIds.unpacked, self.unsaved_blocks), self.open_levels, [fresh]):
            if (is_kept := ids.places <= place).any():
                yield SortedIds(ids.keys[is_kept], ids.places[is_kept].astype(_place_type(place)))

    def footprint(self) -> int:
        in_memory = (it for it in (*self.open_levels, *self.closed_levels) if not isinstance(it.keys, np.memmap))
        ids = sum(len(it.keys) for it in in_memory) + sum(it.gaps.shape[1] for it in self.unsaved_blocks)
        return 100 * len(self.fresh) + 12 * ids
