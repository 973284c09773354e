"""What became of the events that were folded."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strop_processors.learner import Findings
from strop_schemas.columns import Indexes
from strop_schemas.errors import BadEvent
from strop_schemas.event_table import RUN, EventTable

_NO_FINDINGS = np.empty(0, object)

# None for a duplicate.
Outcome = Findings | BadEvent | None


class Accepted(NamedTuple):
    """Some of one agent's events, by their indexes in their table."""

    agent: str
    indexes: Indexes
    places: range
    # Of the runs among them.
    pattern_ids: NDArray[np.object_] = _NO_FINDINGS
    causes: NDArray[np.object_] = _NO_FINDINGS


class Outcomes:
    """Of some events of one table. What was neither accepted nor refused was a duplicate."""

    def __init__(self) -> None:
        self.events = 0
        self.accepted: list[Accepted] = []
        # By index.
        self.refused: dict[int, BadEvent] = {}

    def each(self, table: EventTable) -> list[Outcome]:
        found: list[Outcome] = list(map(self.refused.get, range(len(table))))
        for it in self.accepted:
            of_runs = zip(it.pattern_ids, it.causes, strict=True)
            kinds = table.kinds[it.indexes].tolist()
            for index, place, kind in zip(it.indexes.tolist(), it.places, kinds, strict=True):
                found[index] = Findings(place, *next(of_runs)) if kind == RUN else Findings(place)
        return found
