"""What an agent knows of its events themselves, whatever the learners make of them."""

from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from strop_processors import versions
from strop_processors.first_rules import RecentIds
from strop_processors.id_index import IdIndex, id_keys
from strop_processors.late_scores import Correction, LateScores, Places
from strop_processors.recent_runs import RecentRuns, Scores, with_scores
from strop_processors.running_hash import RunningHash
from strop_processors.unjoined import Unjoined
from strop_schemas import limits
from strop_schemas.canonical import Canonical, canonical_event
from strop_schemas.columns import Mask
from strop_schemas.event_table import RUN, Selection
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked
from strop_schemas.run import Run
from strop_schemas.score import Score


class Admitted(NamedTuple):
    """A batch of runs and scores without its repeats."""

    # They take the next places in turn.
    events: Selection
    # With the scores that came before them.
    runs: Selection
    run_places: Places
    scores: LateScores


class Record(Struct):
    name: str
    rules_version: int = field(default_factory=lambda: versions.RULES_VERSION)
    # The policy's settings that operators have set. A later release may change the others' defaults.
    settings: dict[str, Any] = {}
    place: int = 0
    seq: int = 0
    last_run_id: str | None = None
    timestamp: datetime | None = None
    running_hash: RunningHash = field(default_factory=RunningHash)
    recent_runs: RecentRuns = field(default_factory=RecentRuns)
    unjoined: Unjoined = field(default_factory=Unjoined)
    # Marks of the events refused since the last decision.
    refused: dict[str, None] = {}
    # Apart, so that no reporter can use up an id that an operator will need.
    run_ids: IdIndex = field(default_factory=IdIndex)
    reporter_ids: IdIndex = field(default_factory=IdIndex)
    operator_ids: IdIndex = field(default_factory=IdIndex)
    # Only while events that rules version 1 decided on are folded again.
    first_rules_ids: RecentIds | None = None

    def id_indexes(self) -> dict[str, IdIndex]:
        return {"run_ids": self.run_ids, "reporter_ids": self.reporter_ids, "operator_ids": self.operator_ids}

    def has_seen(self, event: Event) -> bool:
        if self.first_rules_ids is not None:
            return self.first_rules_ids.has(event)
        return bool(event.event_id and self._ids_of(event).find(id_keys([event.event_id])))

    def count(self, event: Event) -> None:
        """Give an event that is no run or score its place."""
        self.place += 1
        self.timestamp = event.timestamp
        self.running_hash.add(Canonical(encoded := canonical_event(event), (0, len(encoded))))
        if event.event_id:
            self._ids_of(event).add(id_keys([event.event_id]), np.array([self.place]))
        if self.first_rules_ids is not None:
            self.first_rules_ids.admit(event)

    def admit(self, events: Selection) -> Admitted:
        """Drop repeats, and join scores to runs. `place` and the running hash are left for the caller to advance."""
        if not (is_new := self._are_new(events)).all():
            events = events[is_new]
        places, is_run = np.arange(self.place + 1, self.place + 1 + len(events)), events.kinds == RUN
        runs, scores, run_places = events if is_run.all() else events[is_run], events[~is_run], places[is_run]
        found = self._places_of_runs(scores, places := places[~is_run], keys := runs.runs().keys("run_id"), run_places)
        self.run_ids.add(keys, run_places)
        self.recent_runs.add(runs.canonical, run_places)
        if not (scores or self.unjoined.waiting):
            return Admitted(events, runs, run_places, LateScores(scores, self.recent_runs))
        has_id = ~scores.others().equals("event_id", "")
        self.reporter_ids.add(scores.others().keys("event_id")[has_id], places[has_id])
        if early := self._meet_waiting(runs, run_places, scores[found == 0], places[found == 0]):
            runs = Selection.of(_with_early(runs.event(row), early.get(row, {})) for row in range(len(runs)))
        joined = LateScores.joined(scores[found > 0], self.recent_runs, places[found > 0], found[found > 0])
        return Admitted(events, runs, run_places, joined)

    def join_mark(self, event: RunMarked) -> Correction | None:
        run_place = self.place_of(event.run_id)
        before = None if run_place is None else self.recent_runs.get(run_place, self.place)
        before = before or (event.run.to_run() if event.run else None)
        if run_place is not None:
            self.recent_runs.mark(run_place, self.place, event.success)
        elif before is None:
            self.unjoined.miss_mark()
            return None
        return Correction(event, self.place, run_place, before)

    def place_of(self, run_id: str) -> int | None:
        return next(iter(self.run_ids.find(id_keys([run_id])).values()), None)

    def _ids_of(self, event: Event) -> IdIndex:
        return self.operator_ids if event.operator_only else self.reporter_ids

    def _are_new(self, events: Selection) -> Mask:
        if self.first_rules_ids is not None:
            return np.array([self.first_rules_ids.admit(events.event(row)) for row in range(len(events))], bool)
        is_new, is_run = np.ones(len(events), bool), events.kinds == RUN
        is_new[is_run] = self.run_ids.are_new(events.runs().keys("run_id"))
        if not is_run.all():
            has_id = ~(scores := events.others()).equals("event_id", "")
            is_new[(~is_run).nonzero()[0][has_id]] = self.reporter_ids.are_new(scores.keys("event_id")[has_id])
        return is_new

    def _places_of_runs(
        self, scores: Selection, places: Places, run_keys: NDArray[np.uint64], run_places: Places
    ) -> Places:
        """For each score, the place of its run: among these runs and before it, or else in an earlier batch, or 0."""
        if not scores:
            return places
        keys, found = scores.others().keys("run_id"), np.zeros(len(scores), np.int64)
        if len(run_keys):
            rows = (order := run_keys.argsort())[run_keys[order][:-1].searchsorted(keys)]
            found = np.where((run_keys[rows] == keys) & (run_places[rows] < places), run_places[rows], 0)
        known = self.run_ids.find(keys := keys[found == 0])
        found[found == 0] = [known.get(key, 0) for key in keys.tolist()]
        return found

    def _meet_waiting(self, runs: Selection, run_places: Places, early: Selection, places: Places) -> dict[int, Scores]:
        """Scores that came before their runs wait. Returns, by row of `runs`, those that have waited for it."""
        unjoined, met = self.unjoined, {}
        if not (early or unjoined.waiting):
            return {}
        arrivals: list[tuple[int, Any]] = [(place, early.event(at)) for at, place in enumerate(places.tolist())]
        ids, awaited = runs.runs().values("run_id"), {score.run_id for _, score in arrivals}
        arrivals += [
            (int(run_places[row]), row) for row, it in enumerate(ids) if it in unjoined.waiting or it in awaited
        ]
        for place, it in sorted(arrivals):
            if isinstance(it, Score):
                unjoined.hold(it)
            elif waited := unjoined.waiting.pop(ids[it], None):
                self.recent_runs.scores[place] = met[it] = waited
        return met


def _with_early(run: Run, scores: Scores) -> Run:
    """With as many of its named scores as a run can hold."""
    run = with_scores(run, scores)
    return replace(run, scores=run.scores and dict(islice(run.scores.items(), limits.SCORES)))
