"""An agent's latest runs, kept whole."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, islice
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from strop_schemas.canonical import canonical_run, from_canonical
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

    # One entry for each run, oldest first.
    encoded: list[bytes] = []
    places: array = field(default_factory=lambda: array("Q"))  # type: ignore[type-arg]
    pattern_ids: list[str | None] = []
    # The bytes of all the agent's runs before each, and one more entry for the end.
    starts: array = field(default_factory=lambda: array("Q", [0]))  # type: ignore[type-arg]
    # By the run's place: the scores that came as events.
    scores: dict[int, Scores] = {}

    def add(self, encoded: Sequence[bytes], places: Sequence[int]) -> None:
        """Their `pattern_ids` follow once the learners have found them."""
        self.encoded += encoded
        self.places.fromlist(list(places))
        self.starts.fromlist(list(accumulate(map(len, encoded), initial=self.starts.pop())))

    def rows_at(self, place: int) -> range:
        end = bisect_right(self.places, place)
        return range(max(end - WHOLE_RUNS, bisect_left(self.starts, self.starts[end] - WHOLE_RUN_BYTES)), end)

    def get(self, run_place: int, place: int) -> Run | None:
        """The run with its marks and scores, if it is recent at `place`."""
        if (row := self._row_of(run_place, place)) is None:
            return None
        run = from_canonical(self.encoded[row])
        return with_scores(run, self.scores[run_place]) if run_place in self.scores else run

    def mark(self, run_place: int, place: int, success: bool) -> None:
        if (row := self._row_of(run_place, place)) is not None:
            self.encoded[row] = canonical_run(replace(from_canonical(self.encoded[row]), success=success))

    def trim(self, place: int) -> None:
        old = self.rows_at(place).start
        if 8 * old > len(self.encoded):
            if self.scores:
                for run_place in self.places[:old]:
                    self.scores.pop(run_place, None)
            del self.encoded[:old], self.places[:old], self.pattern_ids[:old], self.starts[:old]

    def footprint(self) -> int:
        return int(self.starts[-1] - self.starts[0]) + 70 * len(self.encoded) + 300 * len(self.scores)

    def is_recent(self, row: int, end: int) -> bool:
        """When the runs before row `end` have come."""
        return row < end <= row + WHOLE_RUNS and self.starts[end] - self.starts[row] <= WHOLE_RUN_BYTES

    def _row_of(self, run_place: int, place: int) -> int | None:
        places = self.places
        row = bisect_left(places, run_place)
        end = bisect_right(places, place, row, min(len(places), row + 1 + place - run_place))
        return row if self.is_recent(row, end) and places[row] == run_place else None
