"""The fold that every driver runs: embedded, Faust and replay."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from strop_processors.agent import Agent
from strop_processors.learner import Findings
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_schemas.events.corrections import RunScored
from strop_schemas.events.rejection import Rejection
from strop_schemas.run import Run
from strop_schemas.score import Score

Outcome = Findings | BadEvent | None

_LEARNED = {Run, Score, RunScored}


def stretches(events: Sequence[AnyEvent]) -> Iterator[tuple[bool, Sequence[Any]]]:
    """Runs and scores, which are learned in batches (True), and the events between them."""
    if _LEARNED.issuperset(map(type, events)):
        return iter([(True, events)])
    return ((is_batch, list(alike)) for is_batch, alike in groupby(events, lambda event: type(event) in _LEARNED))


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
            for is_batch, stretch in stretches(list(own)):
                outcomes += self[name].learn(stretch) if is_batch else map(self._handle, stretch)
        return outcomes

    def _handle(self, event: AnyEvent) -> Outcome:
        assert not isinstance(event, Run)
        if isinstance(event, Rejection):
            return BadEvent(event.cause)
        try:
            return self[event.agent].handle(event)
        except BadEvent as refusal:
            return refusal
