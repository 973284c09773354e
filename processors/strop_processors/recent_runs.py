"""An agent's latest runs, kept whole."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import islice
from typing import TypeVar

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from strop_schemas.canonical import Canonical, canonical_run, from_canonical
from strop_schemas.run import Run

WHOLE_RUNS = 2_048
WHOLE_RUN_BYTES = 2 * 2**20

Value = TypeVar("Value")
# By name. The plain score has none.
Scores = dict[str | None, float]


def newest(entries: dict[str, Value], count: int) -> dict[str, Value]:
    """The last `count` entries. Trimming a dict in one step is far cheaper than popping its first key each time."""
    return dict(islice(entries.items(), max(0, len(entries) - count), None))


def with_scores(run: Run, scores: Scores) -> Run:
    for name, score in scores.items():
        run = replace(run, score=score) if name is None else replace(run, scores=(run.scores or {}) | {name: score})
    return run


class RecentRuns(Struct):
    """At any place, the WHOLE_RUNS runs up to it are recent, or as many of them as fit in WHOLE_RUN_BYTES.

    More may be held, since batches are added and trimmed whole. Those are never shown.
    """

    # The runs' canonical bytes, oldest first.
    encoded: bytearray = field(default_factory=bytearray)
    # One entry for each run.
    places: array = field(default_factory=lambda: array("Q"))  # type: ignore[type-arg]
    pattern_ids: list[str | None] = []
    # The bytes of all the agent's runs before each, and one more entry for the end.
    starts: array = field(default_factory=lambda: array("Q", [0]))  # type: ignore[type-arg]
    # By the run's place: the scores that came as events.
    scores: dict[int, Scores] = {}

    def add(self, runs: Canonical, places: NDArray[np.int64]) -> None:
        """Their `pattern_ids` follow once the learners have found them."""
        data, bounds = runs
        self.encoded += data[bounds[0] : bounds[-1]]
        self.places.frombytes(places.tobytes())
        self.starts.frombytes(np.add(bounds[1:], self.starts[-1] - bounds[0], dtype=np.int64).tobytes())

    def rows_at(self, place: int) -> range:
        end = bisect_right(self.places, place)
        return range(max(end - WHOLE_RUNS, bisect_left(self.starts, self.starts[end] - WHOLE_RUN_BYTES)), end)

    def run(self, row: int) -> Run:
        """With its marks."""
        return from_canonical(self.encoded[self._span(row)])

    def get(self, run_place: int, place: int) -> Run | None:
        """The run with its marks and scores, if it is recent at `place`."""
        if (row := self._row_of(run_place, place)) is None:
            return None
        return with_scores(self.run(row), self.scores[run_place]) if run_place in self.scores else self.run(row)

    def mark(self, run_place: int, place: int, success: bool) -> None:
        if (row := self._row_of(run_place, place)) is not None:
            # True and false are equally long.
            self.encoded[self._span(row)] = canonical_run(replace(self.run(row), success=success))

    def rewrite(self, place: int, change: Callable[[Run], Run]) -> None:
        # Shorter runs must not bring back older ones, since how many of those are held depends on the batches.
        self._drop(self.rows_at(place).start)
        data, bounds = Canonical.of(map(change, map(self.run, range(len(self.places)))))
        self.encoded, self.starts = bytearray(data), array("Q", bounds)

    def trim(self, place: int) -> None:
        if 8 * (old := self.rows_at(place).start) > len(self.places):
            self._drop(old)

    def footprint(self) -> int:
        return len(self.encoded) + 24 * len(self.places) + 300 * len(self.scores)

    def rows_of(self, run_places: NDArray[np.int64], places: NDArray[np.int64]) -> NDArray[np.intp]:
        """Each run's row if it is recent at the place beside it, or else -1."""
        if not self.places:
            return np.full(len(places), -1)
        held, starts = np.frombuffer(self.places, np.int64), np.frombuffer(self.starts, np.int64)
        rows, ends = held[:-1].searchsorted(run_places), held.searchsorted(places, "right")
        is_near = (ends <= rows + WHOLE_RUNS) & (starts[ends] - starts[rows] <= WHOLE_RUN_BYTES)
        return np.where((held[rows] == run_places) & (rows < ends) & is_near, rows, -1)

    def _span(self, row: int) -> slice:
        starts = self.starts
        return slice(starts[row] - starts[0], starts[row + 1] - starts[0])

    def _drop(self, rows: int) -> None:
        if self.scores:
            for run_place in self.places[:rows]:
                self.scores.pop(run_place, None)
        # A copy, since a buffer that loses its front keeps its memory.
        self.encoded = self.encoded[self.starts[rows] - self.starts[0] :]
        del self.places[:rows], self.pattern_ids[:rows], self.starts[:rows]

    def _row_of(self, run_place: int, place: int) -> int | None:
        (row,) = self.rows_of(np.array([run_place]), np.array([place])).tolist()
        return None if row < 0 else row
