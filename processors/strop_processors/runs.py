"""A batch of one agent's new runs, as learners see it: as columns, or one run at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from strop_processors.late_scores import Correction, LateScores
from strop_schemas.canonical import Canonical, from_canonical
from strop_schemas.columns import Columns, Mask
from strop_schemas.run import Run


class Cursor(Protocol):
    place: int


class Runs(Columns):
    """Accepted runs in order, with the scores that arrived among them. There may be no runs, or no scores.

    A batch is cut anywhere, and no result may depend on where: `np.add.accumulate` from a running total gives the same
    bits however it is cut, and `np.sum` of floats does not.

    A column costs next to nothing. A whole run is decoded each time that it is asked for, in about a microsecond.
    `at`, `each` and `in_order` move the agent to the place of what they give, which is where a decision is then made.
    """

    __slots__ = ("_cursor", "canonical", "causes", "pattern_ids", "places", "scores")

    def __init__(
        self, cursor: Cursor, runs: Columns, canonical: Canonical, places: Sequence[int], scores: LateScores
    ) -> None:
        super().__init__(runs.whole, runs.rows)
        self.canonical, self.places, self.scores = canonical, places, scores
        # The findings, which are stored with each run. A learner writes them, and those that need it read them.
        self.pattern_ids: NDArray[np.object_] = np.empty(len(runs), object)
        self.causes: NDArray[np.object_] = np.empty(len(runs), object)
        self._cursor = cursor

    def run(self, row: int) -> Run:
        return self.canonical.run(row)

    def at(self, row: int) -> Run:
        self._cursor.place = self.places[row]
        return self.canonical.run(row)

    def each(self, where: Mask | None = None) -> Iterator[tuple[int, Run]]:
        """Each run with its row: all, or those that the mask chooses."""
        cursor, (data, bounds), places = self._cursor, self.canonical, self.places
        for row in range(len(places)) if where is None else where.nonzero()[0].tolist():
            cursor.place = places[row]
            yield row, from_canonical(data[bounds[row] : bounds[row + 1]])

    def in_order(self, where: Mask | None = None) -> Iterator[tuple[int, Run | Correction]]:
        """As `each`, with every score where it arrived. A score's row is -1."""
        cursor, scores = self._cursor, list(self.scores)[::-1]
        for row, run in self.each(where):
            place = cursor.place
            while scores and scores[-1].place < place:
                cursor.place = scores[-1].place
                yield -1, scores.pop()
            cursor.place = place
            yield row, run
        for score in reversed(scores):
            cursor.place = score.place
            yield -1, score

    def between(self, first_place: int, last_place: int) -> "Runs":
        """The part from one place to another, both included. It shares this batch's findings."""
        start, stop = bisect_left(self.places, first_place), bisect_right(self.places, last_place)
        scores = self.scores.between(first_place, last_place)
        part = Runs(
            self._cursor, self[start:stop], self.canonical.between(start, stop), self.places[start:stop], scores
        )
        part.pattern_ids, part.causes = self.pattern_ids[start:stop], self.causes[start:stop]
        return part
