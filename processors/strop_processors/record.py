"""What an agent knows of its events themselves, whatever the learners make of them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import Struct, field
from msgspec.structs import replace

from strop_processors import versions
from strop_processors.first_rules import RecentIds
from strop_processors.id_index import IdIndex, id_keys
from strop_processors.recent_runs import RecentRuns, with_scores
from strop_processors.running_hash import RunningHash
from strop_processors.runs import Correction
from strop_processors.unjoined import Unjoined
from strop_schemas.canonical import canonical_event, canonical_run, canonical_score
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.run import Run
from strop_schemas.score import Score

Timed = TypeVar("Timed", bound=Run | Score)


def _in_utc(event: Timed) -> Timed:
    """A snapshot and Avro keep the instant and lose the zone, so learners never see one."""
    return replace(event, timestamp=event.timestamp and event.timestamp.astimezone(UTC))


class Admitted(NamedTuple):
    """A batch of runs and scores without its repeats."""

    # Its indexes in the batch. The events take the next places in turn.
    indexes: Sequence[int]
    events: Sequence[Run | Score]
    encoded: list[bytes]
    runs: Sequence[Run]
    run_places: Sequence[int]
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
        self.running_hash.add([canonical_event(event)])
        if event.event_id:
            self._ids_of(event).add(id_keys([event.event_id]), [self.place])
        if self.first_rules_ids is not None:
            self.first_rules_ids.admit(event)

    def admit(self, given: Sequence[Run | Score | RunScored]) -> Admitted:
        """Drop repeats, and join scores to runs. `place` and the running hash are left for the caller to advance."""
        kinds = set(map(type, given))
        if RunScored in kinds:
            given = [event.to_score() if isinstance(event, RunScored) else event for event in given]
        events = cast(Sequence[Run | Score], given)
        if [event for event in events if event.timestamp is not None and event.timestamp.tzinfo is not UTC]:
            events = list(map(_in_utc, events))
        keys = id_keys([event.run_id for event in events])
        known = self.run_ids.find(keys)
        if kinds != {Run} or known or self.unjoined.waiting or self.first_rules_ids or len(set(keys)) < len(keys):
            return self._admit_each(events, keys, known)
        runs, places = cast(Sequence[Run], events), range(self.place + 1, self.place + 1 + len(events))
        encoded = list(map(canonical_run, runs))
        self.run_ids.add(keys, places)
        self.recent_runs.add(encoded, places)
        return Admitted(range(len(runs)), runs, encoded, runs, places, [])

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

    def _admit_each(self, events: Sequence[Run | Score], keys: list[int], known: dict[int, int]) -> Admitted:
        score_keys = id_keys([event.event_id for event in events if type(event) is Score and event.event_id])
        known_scores, next_score_key = self.reporter_ids.find(score_keys), iter(score_keys).__next__
        new_runs: dict[int, int] = {}
        new_scores: dict[int, int] = {}
        indexes, accepted, encoded, runs, run_places, run_bytes, joined = [], [], [], [], [], [], []
        place, recent, waiting, old_ids = self.place, self.recent_runs, self.unjoined.waiting, self.first_rules_ids
        for index, (event, key) in enumerate(zip(events, keys, strict=True)):
            if isinstance(event, Run):
                if not old_ids.admit(event) if old_ids else key in known:
                    continue
                known[key] = new_runs[key] = place = place + 1
                encoded.append(canonical_run(event))
                if waiting and (early := waiting.pop(event.run_id, None)):
                    recent.scores[place], event = early, with_scores(event, early)
                runs.append(event)
                run_places.append(place)
                run_bytes.append(encoded[-1])
            else:
                score_key = next_score_key() if event.event_id else None
                if not old_ids.admit(event) if old_ids else score_key in known_scores:
                    continue
                place += 1
                encoded.append(canonical_score(event))
                if score_key is not None:
                    known_scores[score_key] = new_scores[score_key] = place
                if key in known:
                    joined.append((event, place, known[key], len(runs)))
                else:
                    self.unjoined.hold(event)
                    waiting = self.unjoined.waiting
            indexes.append(index)
            accepted.append(event)
        self.run_ids.add(list(new_runs), list(new_runs.values()))
        self.reporter_ids.add(list(new_scores), list(new_scores.values()))
        recent.add(run_bytes, run_places)
        return Admitted(indexes, accepted, encoded, runs, run_places, self._join_scores(joined, runs, run_places))

    def _join_scores(
        self, scores: list[tuple[Score, int, int, int]], runs: list[Run], run_places: list[int]
    ) -> list[Correction]:
        """Each score comes with its place, its run's, and how many of the batch's runs came before it."""
        recent, joined = self.recent_runs, []
        first_row = len(recent.places) - len(runs)
        rows = dict(zip(run_places, range(len(runs)), strict=True)) if scores else {}
        for event, place, run_place, runs_before in scores:
            # Most scores follow their run closely, which then need not be searched for or decoded.
            row = rows.get(run_place)
            if row is None or run_place in recent.scores:
                before = recent.get(run_place, place)
            else:
                before = runs[row] if recent.is_recent(first_row + row, first_row + runs_before) else None
            if before is not None:
                recent.scores.setdefault(run_place, {})[event.name] = event.score
            joined.append(Correction(event, place, run_place, before))
        return joined
