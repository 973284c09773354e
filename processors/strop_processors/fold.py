"""The fold that every driver runs: embedded, Faust and replay."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from strop_processors.accepted import Accepted, Outcome, Outcomes
from strop_processors.agent import Agent
from strop_schemas.errors import BadEvent
from strop_schemas.event_table import OTHER, EventTable, Selection
from strop_schemas.events import AnyEvent, Event
from strop_schemas.events.rejection import Rejection

# Enough to spread what a turn of the learners costs, and few enough for their lists to stay in the processor's cache.
_EVENTS_A_STRETCH = 8_192
_AGENTS_TOGETHER = 20


def stretches(events: Selection) -> Iterator[tuple[bool, Selection]]:
    """Runs and scores, which are learned in batches (True), and each event between them."""
    start = 0
    for other in [*(events.kinds == OTHER).nonzero()[0].tolist(), len(events)]:
        for first in range(start, other, _EVENTS_A_STRETCH):
            yield True, events[first : min(other, first + _EVENTS_A_STRETCH)]
        if (start := other + 1) <= len(events):
            yield False, events[other:start]


def handle_one(one: Selection, handle: Callable[[Event], int | None], outcomes: Outcomes) -> None:
    """`handle` answers as `Agent.handle` does."""
    event, index = one.event(0), int(one.indexes[0])
    try:
        if isinstance(event, Rejection):
            outcomes.refused[index] = BadEvent(event.cause)
        elif place := handle(event):
            outcomes.accepted.append(Accepted(event.agent, one.indexes, range(place, place + 1)))
    except BadEvent as refusal:
        outcomes.refused[index] = refusal


class Fleet(dict[str, Agent]):
    """Agents by name, each from its first event on. Decisions and reports wait in them until they are taken."""

    def __missing__(self, name: str) -> Agent:
        self[name] = agent = Agent(name)
        return agent

    def fold(self, events: Sequence[AnyEvent]) -> list[Outcome]:
        """For each event: its findings if accepted, None if a duplicate, or why it was rejected."""
        table, outcomes = EventTable.of(events), Outcomes()
        self.fold_shares(table.by_agent(), outcomes)
        return outcomes.each(table)

    def fold_shares(self, shares: Mapping[str, Selection], outcomes: Outcomes) -> None:
        """Each agent's events. Those whose events are one stretch learn together."""
        plain = []
        for name, events in shares.items():
            if 0 < len(events) <= _EVENTS_A_STRETCH and events.kinds.max() < OTHER:
                plain.append(name)
                continue
            for is_batch, stretch in stretches(events):
                if is_batch:
                    outcomes.accepted.append(self[name].learn(stretch))
                else:
                    handle_one(stretch, self.handle, outcomes)
        for start in range(0, len(plain), _AGENTS_TOGETHER):
            names = plain[start : start + _AGENTS_TOGETHER]
            outcomes.accepted += Agent.learn_together([self[it] for it in names], [shares[it] for it in names])

    def handle(self, event: Event) -> int | None:
        return self[event.agent].handle(event)
