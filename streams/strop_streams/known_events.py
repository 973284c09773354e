"""The events that a store already holds, at 8 bytes each."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from strop_schemas.events import AnyEvent


class KnownEvents:
    """Event keys in sorted arrays of doubling sizes, so that adding and looking up a batch both stay cheap."""

    def __init__(self) -> None:
        self._levels: list[NDArray[np.uint64]] = []

    def add(self, keys: bytes) -> None:
        level = np.sort(np.frombuffer(keys, np.uint64))
        while self._levels and len(self._levels[-1]) <= 2 * len(level):
            level = np.concatenate((self._levels.pop(), level))
            level.sort(kind="stable")
        if len(level):
            self._levels.append(level)

    def unknown(self, events: Sequence[AnyEvent], keys: bytes) -> tuple[Sequence[AnyEvent], bytes]:
        """The events, and their keys, that are neither known nor a repeat within the batch."""
        all_keys = np.frombuffer(keys, np.uint64)
        distinct, first = np.unique(all_keys, return_index=True)
        for level in self._levels:
            new = level.take(level.searchsorted(distinct), mode="clip") != distinct
            distinct, first = distinct[new], first[new]
        if len(first) == len(events):
            return events, keys
        if not len(first):
            return [], b""
        kept = np.zeros(len(events), bool)
        kept[first] = True
        return list(compress(events, kept.tolist())), all_keys[kept].tobytes()
