"""What an agent knows of its events themselves, whatever the learners make of them."""

from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from strop_processors import versions
from strop_processors.first_rules import RecentIds
from strop_processors.id_index import IdIndex, id_keys
from strop_processors.recent_runs import RecentRuns, Scores, with_scores
from strop_processors.running_hash import RunningHash
from strop_processors.runs import Correction
from strop_processors.unjoined import Unjoined
from strop_schemas.canonical import Canonical, canonical_event
from strop_schemas.event_table import RUN, Mask, Selection
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked


class Admitted(NamedTuple):
    """A batch of runs and scores without its repeats."""

    # They take the next places in turn.
    events: Selection
    # With the scores that came before them.
    runs: Selection
    run_places: NDArray[np.int64]
    scores: list[Correction]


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
        keys, is_run = events.keys("run_id"), events.kinds == RUN
        known = self.run_ids.find(keys)
        scores = events.table.others[events.indexes[~is_run]].tolist()
        has_id = np.zeros(len(events), bool)
        has_id[~is_run] = [bool(it.event_id) for it in scores]
        own_keys = keys.copy()
        own_keys[has_id] = id_keys([it.event_id for it in scores if it.event_id])
        if self.first_rules_ids is not None:
            is_new = np.array([self.first_rules_ids.admit(events.event(row)) for row in range(len(events))], bool)
        else:
            is_new = np.ones(len(events), bool)
            is_new[is_run] = _are_new(keys[is_run], known)
            if has_id.any():
                is_new[has_id] = _are_new(own_keys[has_id], self.reporter_ids.find(own_keys[has_id]))
        if not is_new.all():
            events, keys, own_keys = events[is_new], keys[is_new], own_keys[is_new]
            is_run, has_id = is_run[is_new], has_id[is_new]
        places = np.arange(self.place + 1, self.place + 1 + len(events))
        runs = events[is_run] if scores else events
        self.run_ids.add(keys[is_run], places[is_run])
        self.recent_runs.add(runs.canonical, places[is_run])
        if not (scores or self.unjoined.waiting):
            return Admitted(events, runs, places, [])
        self.reporter_ids.add(own_keys[has_id], places[has_id])
        joined, early = self._join_scores(events, runs, keys, known)
        if early:
            runs = Selection.of(with_scores(runs.event(row), early.get(row, {})) for row in range(len(runs)))
        return Admitted(events, runs, places[is_run], joined)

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

    def _join_scores(
        self, events: Selection, runs: Selection, keys: NDArray[np.uint64], known: dict[int, int]
    ) -> tuple[list[Correction], dict[int, Scores]]:
        """The scores whose runs have come; and by row of `runs`, the scores that waited for it."""
        recent, unjoined, joined, early = self.recent_runs, self.unjoined, [], {}
        place, row, first_row = self.place, 0, len(recent.places) - len(runs)
        rows: dict[int, int] = {}
        for key, score in zip(keys.tolist(), events.table.others[events.indexes].tolist(), strict=True):
            place += 1
            if score is None:
                known[key], rows[key] = place, row
                if unjoined.waiting and (waited := unjoined.waiting.pop(runs.canonical.run(row).run_id, None)):
                    recent.scores[place], early[row] = waited, dict(waited)
                row += 1
            elif (run_place := known.get(key)) is None:
                unjoined.hold(score)
            else:
                # Most scores follow their run closely, which then need not be searched for.
                if key not in rows or run_place in recent.scores:
                    before = recent.get(run_place, place)
                else:
                    is_recent = recent.is_recent(first_row + rows[key], first_row + row)
                    before = runs.canonical.run(rows[key]) if is_recent else None
                if before is not None:
                    recent.scores.setdefault(run_place, {})[score.name] = score.score
                joined.append(Correction(score, place, run_place, before))
        return joined, early


def _are_new(keys: NDArray[np.uint64], known: dict[int, int]) -> Mask:
    """Those that are not known, and are not a repeat among themselves."""
    in_order = np.sort(keys)
    if not known and (in_order[1:] != in_order[:-1]).all():
        return np.ones(len(keys), bool)
    is_first = np.zeros(len(keys), bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    return is_first & ~np.isin(keys, np.fromiter(known, np.uint64))
