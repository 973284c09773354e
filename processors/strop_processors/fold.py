"""The fold that every driver runs: embedded, Faust and replay."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import cast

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

        Decisions and reports wait in each agent until they are taken. It is quickest with each agent's events together.
        """
        outcomes: list[Outcome] = []
        for name, own in groupby(events, attrgetter("agent")):
            for kind, stretch in groupby(own, type):
                alike = list(stretch)
                outcomes += self[name].learn(cast(list[Run], alike)) if kind is Run else map(self._handle, alike)
        return outcomes

    def _handle(self, event: AnyEvent) -> Outcome:
        assert not isinstance(event, Run)
        if isinstance(event, Rejection):
            return BadEvent(event.cause)
        try:
            return self[event.agent].handle(event)
        except BadEvent as refusal:
            return refusal
