"""The fold with nothing written: the third driver, beside embedded and Faust."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Self

from strop_processors.agent import Agent
from strop_processors.fold import Fleet, Outcome
from strop_processors.learner import Findings
from strop_processors.succession import Succession
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_streams.audit.history import History
from strop_streams.audit.moments import NOW, Moment, last_offsets
from strop_streams.audit.scratch import ScratchSnapshots
from strop_streams.log import CROWDED_BATCHES, Batch, joined
from strop_streams.partition import Earlier, OnFolded, Partition
from strop_streams.shares import shares_of

# Learners list the rows that changed until they are asked for them, and making those rows is not free.
_EVENTS_BETWEEN_REPORTS = 1_000_000


@dataclass(frozen=True)
class Audit:
    """A history, and how to go through it."""

    history: History
    memory_mb: int
    # Told how many events the present pass has read.
    on_progress: Callable[[int], None] = lambda _: None


class Replay:
    """One pass over a history. Agents beyond the memory allowed wait in a temporary file."""

    def __init__(self, audit: Audit, fleet: Fleet | None = None, earlier: Earlier | None = None) -> None:
        self._audit = audit
        self._earlier = audit.history.ledger.earlier if earlier is None else earlier
        self._scratch = ScratchSnapshots()
        self._partition = Partition(0, self._scratch, fleet)
        self._reported_at = 0
        self.events = 0

    def fold(self, events: Sequence[AnyEvent]) -> tuple[list[Outcome], list[Decision]]:
        outcomes: list[Outcome] = [None] * len(events)

        def keep_outcomes(indexes: Sequence[int], _: object, folded: Sequence[Outcome]) -> None:
            for index, outcome in zip(indexes, folded, strict=True):
                outcomes[index] = outcome

        return outcomes, self._decide(events, on_folded=keep_outcomes)

    def _decide(
        self, events: Sequence[AnyEvent], agents: Collection[str] = (), on_folded: OnFolded | None = None
    ) -> list[Decision]:
        partition, decisions = self._partition, []
        shares = {name: share for name, share in shares_of(events).items() if not agents or name in agents}
        offsets = range(partition.offset, partition.offset + len(events))
        batch = Batch(0, events, offsets, offsets, offsets.stop)
        for part in partition.parts(shares):
            decisions += partition.fold(batch, part, self._earlier, on_folded)
            self._fit_in_memory()
        partition.advance(batch.end)
        self.events += sum(len(share.indexes) for share in shares.values())
        return decisions

    def _fit_in_memory(self) -> None:
        partition, memory = self._partition, self._audit.memory_mb * 2**20
        if partition.footprint > memory or partition.offset - self._reported_at > _EVENTS_BETWEEN_REPORTS:
            self._reported_at = partition.offset
            for agent in partition.take_unreported():
                agent.take_reports()
        if partition.footprint > memory:
            for write in partition.agent_snapshots():
                write()
            partition.shrink(0.6 * memory)

    def _batches(self) -> Iterator[tuple[Batch, bool]]:
        for (is_learned, _), alike in groupby(self._audit.history.batches(), lambda it: (it[1], it[0].partition)):
            rest = (batch for batch, _ in alike)
            while batches := list(islice(rest, CROWDED_BATCHES if self._partition.is_crowded else 1)):
                yield joined(batches), is_learned

    def run(self, until: Moment = NOW, agents: Collection[str] = ()) -> Iterator[tuple[list[Decision], bool]]:
        """The decisions as they are derived, and whether they should be on record by now.

        Only the agents named are folded, if any are. Until a decision, only its agent is.
        """
        try:
            yield from self._run(until, agents)
        except BadEvent as damage:
            self._audit.history.cut_off(damage)

    def _run(self, until: Moment, agents: Collection[str]) -> Iterator[tuple[list[Decision], bool]]:
        history, read = self._audit.history, 0
        last = last_offsets(history, until.time) if until.time else None
        agents = [until.decision.agent] if until.decision else agents
        places_left = until.decision.place if until.decision else 0
        for batch, is_learned in self._batches():
            events = batch.events
            self._audit.on_progress(read := read + len(events))
            if last is not None:
                events = [it for it, at in zip(events, batch.offsets, strict=True) if at <= last.get(it.agent, -1)]
            if not until.decision:
                yield self._decide(events, agents), is_learned
                continue
            events = [event for event in events if event.agent in agents]
            while events and places_left > 0:
                (outcomes, decisions), events = self.fold(events[:places_left]), events[places_left:]
                places_left -= sum(isinstance(outcome, Findings) for outcome in outcomes)
                yield decisions, is_learned

    def agents(self) -> Iterator[Agent]:
        """Each agent as it stands, by name. Call it when the pass is over."""
        for agent in self._partition.agents():
            if agent.name in self._earlier and not (past := Succession(agent, self._earlier[agent.name])).is_over:
                past.adopt()
            yield agent

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.close()
