"""A few numbers for each of an experiment's runs: enough to swap its part in the evidence when a label changes."""

from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from strop_processors.experiments.columns import Rows

KEPT_RUNS = 1_000_000
# In `unit`: a later run of a sticky key, which is no evidence.
NO_UNIT = 2**16 - 1

ROW = np.dtype(
    [
        ("place", "<i8"),
        ("draw", "<u4"),
        ("task", "<u4"),
        # 1 + the number of the latest run that was logged as a success, this one included. See `Sample`.
        ("anchor", "<u4"),
        ("score", "<f4"),
        # How many runs back its unit began.
        ("unit", "<u2"),
        ("success", "?"),
        # Whether it is in the evidence with an outcome. The rest is set by then.
        ("judged", "?"),
        ("expected", "<f2"),
        ("bonus", "<f2"),
        ("scale", "<f2"),
    ],
    align=True,
)
Records = NDArray[Any]


class RunLog(Struct):
    """Holds at least the last KEPT_RUNS runs. Runs are numbered from 0, and row i is run `first` + i."""

    packed: bytearray = field(default_factory=bytearray)
    first: int = 0

    @property
    def end(self) -> int:
        return self.first + len(self.packed) // ROW.itemsize

    @property
    def rows(self) -> Records:
        """A view to read and write. Let go of it before the log grows or shrinks."""
        return np.frombuffer(self.packed, ROW)

    def append(self, records: Records) -> None:
        self.packed += records.tobytes()

    def find(self, places: list[int]) -> tuple[Rows, NDArray[np.bool_]]:
        """The rows of those that are in the log, and which ones those are."""
        known, wanted = self.rows["place"], np.array(places, np.int64)
        rows = known.searchsorted(wanted)
        found = rows < len(known)
        found[found] = known[rows[found]] == wanted[found]
        return rows[found], found

    def followers(self, rows: Rows) -> Rows:
        """The failures that have one of these rows as their anchor."""
        ends = self.rows["anchor"].searchsorted((rows + self.first + 1).astype(np.uint32), "right")
        counts = np.maximum(ends - rows - 1, 0)
        found: Rows = np.repeat(rows + 1 - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        return found

    def leaders(self, rows: Rows) -> Rows:
        """The row at which each one's unit began; below 0 if it has none, or that is forgotten."""
        back = self.rows["unit"][rows]
        return np.where(back == NO_UNIT, -1, rows - back)

    def forget_old(self) -> bool:
        if len(self.packed) < 1.125 * KEPT_RUNS * ROW.itemsize:
            return False
        forgotten = self.end - self.first - KEPT_RUNS
        self.packed, self.first = self.packed[forgotten * ROW.itemsize :], self.first + forgotten
        return True
