"""The fold that every driver runs: embedded, Faust and replay."""

from collections.abc import Sequence
from operator import attrgetter

from strop_processors.agent import Agent
from strop_processors.learner import Findings
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_schemas.events.rejection import Rejection
from strop_schemas.run import Run

Outcome = Findings | BadEvent | None


class Fleet(dict[str, Agent]):
    """Agents by name. One comes into being with its first event."""

    def __missing__(self, name: str) -> Agent:
        self[name] = agent = Agent(name)
        return agent

    def fold(self, events: Sequence[AnyEvent]) -> list[Outcome]:
        """For each event: its findings if accepted, None if a duplicate, or why it was rejected.

        Decisions and reports wait in each agent until they are taken.
        """
        outcomes: list[Outcome] = [None] * len(events)
        names = list(map(attrgetter("agent"), events))
        # An agent at a time keeps its state in the processor's cache. The sort is stable, so its order holds.
        for index in sorted(range(len(events)), key=names.__getitem__):
            event = events[index]
            outcomes[index] = self[event.agent].learn(event) if type(event) is Run else self._handle(event)
        return outcomes

    def _handle(self, event: AnyEvent) -> Outcome:
        assert not isinstance(event, Run)
        if isinstance(event, Rejection):
            return BadEvent(event.cause)
        try:
            return self[event.agent].handle(event)
        except BadEvent as refusal:
            return refusal
