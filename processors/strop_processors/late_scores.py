"""Marks and scores that came as events of their own, joined to their runs."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from strop_processors.recent_runs import RecentRuns, with_scores
from strop_schemas.columns import Indexes, Mask
from strop_schemas.event_table import Selection
from strop_schemas.events.corrections import RunMarked
from strop_schemas.run import Run
from strop_schemas.score import Score

Places = NDArray[np.int64]

_NOTHING = np.empty(0, np.int64)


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


class LateScores(Struct):
    """A batch's scores whose runs have come, in order: as columns, or as Corrections by iterating."""

    events: Selection
    recent: RecentRuns
    places: Places = _NOTHING
    run_places: Places = _NOTHING
    # Each run's row in `recent`, or -1 if it was no longer recent.
    rows: Indexes = _NOTHING
    # The late scores that each run had by then, or None.
    earlier: NDArray[np.object_] = _NOTHING.astype(object)

    @classmethod
    def joined(cls, events: Selection, recent: RecentRuns, places: Places, run_places: Places) -> Self:
        """Notes them in `recent`."""
        rows = recent.rows_of(run_places, places)
        own = cls(events, recent, places, run_places, rows, np.empty(len(rows), object))
        kept, scores = (rows >= 0).nonzero()[0], recent.scores
        columns = (
            kept.tolist(),
            run_places[kept].tolist(),
            events.others()[kept].values("name"),
            own.values[kept].tolist(),
        )
        for at, run_place, name, value in zip(*columns, strict=True):
            if run_place in scores:
                own.earlier[at], scores[run_place] = scores[run_place], scores[run_place] | {name: value}
            else:
                scores[run_place] = {name: value}
        return own

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Correction]:
        for at, (place, run_place) in enumerate(zip(self.places.tolist(), self.run_places.tolist(), strict=True)):
            yield Correction(self.events.event(at), place, run_place, self.before(at))

    @property
    def values(self) -> NDArray[np.float64]:
        return self.events.others().numbers("score")

    def named(self, name: str | None) -> Mask:
        return self.events.others().equals("name", name)

    def before(self, at: int) -> Run | None:
        """The run as it was before this score, if it was recent."""
        return None if (row := int(self.rows[at])) < 0 else with_scores(self.recent.run(row), self.earlier[at] or {})

    def between(self, first_place: int, last_place: int) -> "LateScores":
        if not self:
            return self
        part = slice(*self.places.searchsorted((first_place, last_place + 1)).tolist())
        columns = self.places[part], self.run_places[part], self.rows[part], self.earlier[part]
        return LateScores(self.events[part], self.recent, *columns)
