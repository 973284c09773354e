"""What was in force for each agent at a moment, and what changed between two."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from heapq import merge
from itertools import groupby
from typing import Any

import msgspec

from strop_processors.agent import Agent
from strop_streams.audit.moments import Moment
from strop_streams.audit.replay import Audit, Replay


@dataclass
class State:
    agent: str
    events: int
    decisions: int
    last_run_id: str | None
    timestamp: datetime | None
    events_hash: str
    # By topic: `policy`, and what the learners have put in force, such as `strategies` and `quarantines`.
    standing: dict[str, Any]


@dataclass
class Change:
    """One entry of one topic. None means that it was not there; a name in a list has the value True."""

    agent: str
    topic: str
    name: str
    before: Any
    after: Any


def states(audit: Audit, until: Moment, agents: Collection[str] = ()) -> Iterator[State]:
    """By agent's name."""
    with Replay(audit) as replay:
        for _ in replay.run(until, agents):
            pass
        yield from (_state_of(agent) for agent in replay.agents() if agent.place)


def changes(audit: Audit, start: Moment, end: Moment, agents: Collection[str] = ()) -> Iterator[Change]:
    """If a moment is a decision and no agent is named, only the agents of those decisions are compared."""
    deciders = sorted({moment.decision.agent for moment in (start, end) if moment.decision})
    if not deciders:
        yield from _changes(audit, start, end, agents)
        return
    for agent in sorted(agents) or deciders:
        yield from _changes(audit, start.for_agent(agent), end.for_agent(agent), [agent])


def entries(topic: Any) -> dict[str, Any]:
    """A topic's content by name, whichever form its learner gave it."""
    if isinstance(topic, list):
        return {it if isinstance(it, str) else msgspec.json.encode(it).decode(): True for it in topic}
    return topic if isinstance(topic, dict) else {} if topic is None else {"": topic}


def _state_of(agent: Agent) -> State:
    standing = agent.standing() | {"policy": agent.policy.model_dump(mode="json")}
    return State(
        agent.name, agent.place, agent.seq, agent.last_run_id, agent.timestamp, agent.events_hash.hex(), standing
    )


def _changes(audit: Audit, start: Moment, end: Moment, agents: Collection[str]) -> Iterator[Change]:
    half, blank = replace(audit, memory_mb=max(1, audit.memory_mb // 2)), _state_of(Agent("")).standing
    befores = ((state.agent, 0, state.standing) for state in states(half, start, agents))
    afters = ((state.agent, 1, state.standing) for state in states(half, end, agents))
    for agent, found in groupby(merge(befores, afters), key=lambda it: it[0]):
        sides = {0: blank, 1: blank} | {side: standing for _, side, standing in found}
        for topic in sides[0] | sides[1]:
            before, after = entries(sides[0].get(topic)), entries(sides[1].get(topic))
            for name in sorted(before | after):
                if before.get(name) != after.get(name):
                    yield Change(agent, topic, name, before.get(name), after.get(name))
