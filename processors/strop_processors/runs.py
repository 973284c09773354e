"""A batch of one agent's new runs, as learners see it: as columns, or one run at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, Protocol

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from strop_processors.recent_runs import with_scores
from strop_schemas.events.corrections import RunMarked
from strop_schemas.run import Run
from strop_schemas.score import Score

Mask = NDArray[np.bool_]

_FIELDS = {name: position for position, name in enumerate(Run.__struct_fields__)}


class Correction(Struct, gc=False):
    """A mark or a score, joined to the run that it is about."""

    event: RunMarked | Score
    place: int
    # None for a mark whose run is known only from the copy that the mark carries.
    run_place: int | None
    # The run without it. None unless the run is recent, or the mark carries it.
    before: Run | None

    @property
    def after(self) -> Run | None:
        if self.before is None:
            return None
        if isinstance(self.event, Score):
            return with_scores(self.before, {self.event.name: self.event.score})
        return replace(self.before, success=self.event.success)


class Cursor(Protocol):
    place: int


def key_of(text: str | None) -> int:
    """A name as 64 bits, and None as 0: what `Runs.keys` holds."""
    return 0 if text is None else xxh3_64_intdigest(text.encode())


class Runs:
    """Accepted runs in order, with the scores that arrived among them. There may be no runs, or no scores.

    A batch is cut anywhere, and no result may depend on where: `np.add.accumulate` from a running total gives the same
    bits however it is cut, and `np.sum` of floats does not. Columns are made once for all learners: do not change them.

    `at`, `each` and `in_order` move the agent to the place of what they give, which is where a decision is then made.
    """

    __slots__ = ("_columns", "_cursor", "_part", "_whole", "causes", "pattern_ids", "places", "rows", "scores")

    def __init__(self, cursor: Cursor, rows: Sequence[Run], places: Sequence[int], scores: list[Correction]) -> None:
        self.rows, self.places, self.scores = rows, places, scores
        # The findings, which are stored with each run. A learner writes them, and those that need it read them.
        self.pattern_ids: NDArray[np.object_] = np.empty(len(rows), object)
        self.causes: NDArray[np.object_] = np.empty(len(rows), object)
        self._cursor = cursor
        self._columns: dict[tuple[str, str], Any] = {}
        self._whole, self._part = rows, slice(None)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def success(self) -> Mask:
        return self._column("flags", "success", lambda values: np.frombuffer(bytes(values), bool))  # type: ignore[no-any-return]

    def values(self, field: str) -> list[Any]:
        return self._column("values", field, lambda values: values)  # type: ignore[no-any-return]

    def has(self, field: str) -> Mask:
        """Where the field is not None."""
        return self._column("has", field, _are_given)  # type: ignore[no-any-return]

    def numbers(self, field: str) -> NDArray[np.float64]:
        """With NaN for None."""
        return self._column("numbers", field, lambda values: np.array(values, float))  # type: ignore[no-any-return]

    def keys(self, field: str) -> NDArray[np.uint64]:
        """`key_of` each value of a text field."""
        return self._column("keys", field, _keys_of)  # type: ignore[no-any-return]

    def at(self, row: int) -> Run:
        self._cursor.place = self.places[row]
        return self.rows[row]

    def each(self, where: Mask | None = None) -> Iterator[tuple[int, Run]]:
        """Each run with its row: all, or those that the mask chooses."""
        cursor, rows, places = self._cursor, self.rows, self.places
        for row in range(len(rows)) if where is None else where.nonzero()[0].tolist():
            cursor.place = places[row]
            yield row, rows[row]

    def in_order(self, where: Mask | None = None) -> Iterator[tuple[int, Run | Correction]]:
        """As `each`, with every score where it arrived. A score's row is -1."""
        cursor, scores = self._cursor, self.scores[::-1]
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
        """The part from one place to another, both included. It shares this batch's columns and findings."""
        start, stop = bisect_left(self.places, first_place), bisect_right(self.places, last_place)
        place = attrgetter("place")
        first, last = bisect_left(self.scores, first_place, key=place), bisect_right(self.scores, last_place, key=place)
        part = Runs(self._cursor, self.rows[start:stop], self.places[start:stop], self.scores[first:last])
        part.pattern_ids, part.causes = self.pattern_ids[start:stop], self.causes[start:stop]
        offset = self._part.start or 0
        part._columns, part._whole, part._part = self._columns, self._whole, slice(offset + start, offset + stop)
        return part

    def _column(self, form: str, field: str, make: Callable[[list[Any]], Any]) -> Any:
        columns = self._columns
        if (form, field) not in columns:
            if ("values", field) not in columns:
                columns["values", field] = self._all_fields()[_FIELDS[field] :: len(_FIELDS)]
            columns[form, field] = make(columns["values", field])
        return columns[form, field] if self.rows is self._whole else columns[form, field][self._part]

    def _all_fields(self) -> list[Any]:
        """Run after run. One pass over the runs costs less than a pass for each field."""
        if ("fields", "") not in self._columns:
            fields = self._columns["fields", ""] = []
            for run in self._whole:
                fields += astuple(run)
        return self._columns["fields", ""]  # type: ignore[no-any-return]


def _are_given(values: list[Any]) -> Mask:
    # Comparing a value with None costs more than asking if it is true, or the same object.
    if all(values):
        return np.ones(len(values), bool)
    if values[0] is None and not any(values) and values.count(None) == len(values):
        return np.zeros(len(values), bool)
    return np.frombuffer(bytes([value is not None for value in values]), bool)


def _keys_of(values: list[str | None]) -> NDArray[np.uint64]:
    if not all(values):
        return np.fromiter(map(key_of, values), np.uint64, len(values))
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, values)), np.uint64, len(values))  # type: ignore[arg-type]
