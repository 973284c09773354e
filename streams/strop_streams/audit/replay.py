"""The fold with nothing written: the third driver, beside embedded and Faust."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Self

from strop_processors.accepted import Outcomes
from strop_processors.adoption import Adoption
from strop_processors.agent import Agent
from strop_processors.fold import Fleet
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent, StropError
from strop_schemas.event_table import EventTable
from strop_schemas.events import AnyEvent
from strop_streams.audit.history import History
from strop_streams.audit.moments import NOW, Moment, last_offsets
from strop_streams.audit.scratch import ScratchSnapshots
from strop_streams.checkpoints.checkpoint import STATE, DamagedCheckpoint, states_in
from strop_streams.log import Batch
from strop_streams.partition import FILLED_SHARE, Earlier, Partition
from strop_streams.settings import Settings
from strop_streams.shares import next_batch, only_agents, room_for_agents, table_of

# Learners list the rows that changed until they are asked for them, and making those rows is not free.
_EVENTS_BETWEEN_REPORTS = 1_000_000

OnFolded = Callable[[EventTable, Outcomes], None]


def every_agent(_: str) -> bool:
    return True


@dataclass(frozen=True)
class Audit:
    """A history, and how to go through it."""

    history: History
    memory_mb: int
    # Whether to fold an agent.
    covers: Callable[[str], bool] = every_agent
    # Told how many events the present pass has read.
    on_progress: Callable[[int], None] = lambda _: None
    # Where other processes can open the same history, to share the work: the store, or an export.
    source: Settings | Path | None = None

    def only(self, agent: str) -> Self:
        return replace(self, covers=lambda name: name == agent and self.covers(name), source=None)


class Replay:
    """One pass over a history, from its checkpoints. Agents beyond the memory allowed wait in a temporary file."""

    def __init__(self, audit: Audit, fleet: Fleet | None = None, earlier: Earlier | None = None) -> None:
        self._audit, history = audit, audit.history
        self._earlier = history.decisions.of_older_rules() if earlier is None else earlier
        self._fleet = Fleet() if fleet is None else fleet
        self._scratch = ScratchSnapshots()
        self._reported_at = 0
        self.checkpoints = {agent: it for agent, it in history.checkpoints.items() if audit.covers(agent)}
        try:
            for agent, state in states_in(history.sealed(STATE) if self.checkpoints else (), self.checkpoints):
                self._scratch.save(0, {agent: (0, state)})
        except DamagedCheckpoint as damage:
            history.cut_off(damage)
        self._has_no_start = any(it.about == "checkpoint" for it in history.damage) and history.is_cut_off
        self._partition = Partition(0, self._scratch, self._fleet)
        self.events = 0
        # How many of each agent's events have been accepted.
        self.places = {agent: checkpoint.place for agent, checkpoint in self.checkpoints.items()}
        # The same, without the events that the store has yet to learn.
        self.learned_places = dict(self.places)

    def run(self, until: Moment = NOW) -> Iterator[tuple[list[Decision], bool]]:
        """The decisions as they are derived, and whether they should be on record by now."""
        history = self._audit.history
        try:
            yield from () if self._has_no_start else self._run(until)
        except BadEvent as damage:
            history.cut_off(damage)

    def agents(self) -> Iterator[Agent]:
        """Each agent as it stands, by name. Call it when the pass is over."""
        for agent in self._partition.agents():
            if agent.name in self._earlier and not (past := Adoption(agent, self._earlier[agent.name])).is_over:
                past.adopt()
            yield agent

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.close()

    def _run(self, until: Moment) -> Iterator[tuple[list[Decision], bool]]:
        self._require_unsealed(until)
        last = last_offsets(self._audit.history, until.time) if until.time else None
        for batch, is_learned in self._batches():
            events = batch.events
            if last is not None:
                events = [it for it, at in zip(events, batch.offsets, strict=True) if at <= last.get(it.agent, -1)]
            if not (goal := until.decision):
                yield self._fold(events, is_learned), is_learned
                continue
            events = [event for event in events if event.agent == goal.agent]
            while events and (places_left := goal.place - self.places.get(goal.agent, 0)) > 0:
                yield self._fold(events[:places_left], is_learned), is_learned
                events = events[places_left:]

    def _require_unsealed(self, until: Moment) -> None:
        for agent in self._partition.agents() if until != NOW else ():
            is_before = until.decision and until.decision.agent == agent.name and until.decision.place < agent.place
            if is_before or (until.time and not until.is_start and agent.timestamp and until.time < agent.timestamp):
                raise StropError(
                    f"that moment is before the checkpoint of agent {agent.name!r}, which has replaced its first "
                    f"{agent.place:,} events"
                )

    def _batches(self) -> Iterator[tuple[Batch, bool]]:
        audit, read = self._audit, 0
        for (is_learned, _), alike in groupby(audit.history.batches(), lambda it: (it[1], it[0].partition)):
            rest = (batch for batch, _ in alike)
            while batch := next_batch(rest, self._partition.is_crowded, audit.memory_mb * 2**20):
                audit.on_progress(read := read + len(batch.events))
                yield batch if audit.covers is every_agent else only_agents(batch, audit.covers), is_learned

    def _fold(self, events: Sequence[AnyEvent], is_learned: bool, on_folded: OnFolded | None = None) -> list[Decision]:
        partition, decisions = self._partition, []
        table = table_of(events)
        # All of the log's partitions are folded as one.
        offsets = range(partition.offset, partition.offset + len(events))
        batch = Batch(0, events, offsets, offsets, offsets.stop)
        for part in partition.parts(table.by_agent()):
            decisions += partition.fold(batch, part, self._earlier, outcomes := Outcomes())
            if on_folded:
                on_folded(table, outcomes)
            places = {name: self._fleet[name].place for name in part if name in self._fleet}
            self.places |= places
            self.learned_places |= places if is_learned else {}
            self._fit_in_memory(events)
        partition.advance(batch.end)
        self.events += len(events)
        return decisions

    def _fit_in_memory(self, events: Sequence[AnyEvent]) -> None:
        partition, memory = self._partition, room_for_agents(self._audit.memory_mb * 2**20, events)
        if partition.footprint > memory:
            partition.spill_ids()
        if partition.footprint > memory or partition.offset - self._reported_at > _EVENTS_BETWEEN_REPORTS:
            self._take_reports()
        if partition.footprint > memory:
            for write in partition.agent_snapshots(leaving := partition.longest_idle(FILLED_SHARE * memory)):
                write()
            partition.evict(leaving)

    def _take_reports(self) -> None:
        self._reported_at = self._partition.offset
        for agent in self._partition.take_unreported():
            agent.take_reports()
