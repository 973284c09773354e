"""Keeps the memory of agents' ids bounded, however many runs they have had."""

from collections.abc import Iterable, Sequence
from tempfile import TemporaryFile

import numpy as np

from strop_processors import id_index
from strop_processors.id_index import IdIndex, SortedIds


def levels_in_memory(indexes: Iterable[IdIndex]) -> list[SortedIds]:
    """The closed ones, which seldom change."""
    return [level for ids in indexes for level in ids.closed_levels if not isinstance(level.keys, np.memmap)]


def spill(ids: IdIndex) -> None:
    """Move to the disk the levels that will not be merged again."""
    move_to_disk([level for level in levels_in_memory([ids]) if len(level.keys) >= id_index.LARGEST_MERGE // 2])


def move_to_disk(levels: Sequence[SortedIds]) -> None:
    """To a temporary file, which the system pages in and out. They share one, since each takes a file descriptor."""
    if not levels:
        return
    with TemporaryFile() as file:
        spans = []
        for values in (it for level in levels for it in (level.keys, level.places)):
            # numpy copies an array that is not aligned before it searches it.
            start = file.seek(-(-file.tell() // 8) * 8)
            spans.append((start, start + file.write(values.data), values.dtype))
        file.flush()
        mapped = np.memmap(file, np.uint8, "r")
    moved = (mapped[start:end].view(dtype) for start, end, dtype in spans)
    for level in levels:
        level.keys, level.places = next(moved), next(moved)
