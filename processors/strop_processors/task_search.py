"""Looks tasks up by their hashes in a sorted array."""

import numpy as np
from numpy.typing import NDArray

Tasks = NDArray[np.uint32]

_SLOTS = 4_096
_FEWEST_FOR_A_TABLE = 400


def find(known: Tasks, tasks: Tasks) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Each task's row in `known`, which is sorted and not empty, and whether it is there. If not, the row is any.

    >>> find(np.array([3, 8, 4099], np.uint32), np.array([4099, 3, 5] * 200, np.uint32))[1][:3].tolist()
    [True, True, False]
    """
    if len(tasks) < _FEWEST_FOR_A_TABLE or len(known) > _SLOTS // 2:
        rows = known[:-1].searchsorted(tasks)
    else:
        # A guess from the hash's last bits is mostly right, and a third of the cost of a binary search.
        guesses = np.zeros(_SLOTS, np.intp)
        guesses[known & (_SLOTS - 1)] = np.arange(len(known))
        rows = guesses.take(tasks & (_SLOTS - 1))
        wrong = np.flatnonzero(known.take(rows) != tasks)
        rows[wrong] = known[:-1].searchsorted(tasks[wrong])
    return rows, known.take(rows) == tasks
