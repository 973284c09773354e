"""What was in force for each agent at a moment, and what changed between two."""

from collections.abc import Iterator
from dataclasses import replace
from heapq import merge
from itertools import groupby

from strop_processors.agent import Agent
from strop_schemas.audit import Change, State, entries
from strop_streams.audit.moments import Moment
from strop_streams.audit.replay import Audit, Replay


def states(audit: Audit, until: Moment) -> Iterator[State]:
    """By agent's name."""
    with Replay(audit) as replay:
        for _ in replay.run(until):
            pass
        yield from (_state_of(agent) for agent in replay.agents() if agent.place)


def changes(audit: Audit, start: Moment, end: Moment, agent: str | None = None) -> Iterator[Change]:
    """If a moment is a decision and no agent is named, only the agents of those decisions are compared."""
    deciders = sorted({moment.decision.agent for moment in (start, end) if moment.decision})
    if not (agent or deciders):
        yield from _changes(audit, start, end)
    for name in [agent] if agent else deciders:
        yield from _changes(audit.only(name), start.for_agent(name), end.for_agent(name))


def _state_of(agent: Agent) -> State:
    standing = agent.standing() | {"policy": agent.policy.model_dump(mode="json")}
    return State(
        agent.name, agent.place, agent.seq, agent.last_run_id, agent.timestamp, agent.events_hash.hex(), standing
    )


def _changes(audit: Audit, start: Moment, end: Moment) -> Iterator[Change]:
    half, blank = replace(audit, memory_mb=max(1, audit.memory_mb // 2)), _state_of(Agent("")).standing
    befores = ((state.agent, 0, state.standing) for state in states(half, start))
    afters = ((state.agent, 1, state.standing) for state in states(half, end))
    for agent, found in groupby(merge(befores, afters), key=lambda it: it[0]):
        sides = {0: blank, 1: blank} | {side: standing for _, side, standing in found}
        for topic in sides[0] | sides[1]:
            before, after = entries(sides[0].get(topic)), entries(sides[1].get(topic))
            for name in sorted(before | after):
                if before.get(name) != after.get(name):
                    yield Change(agent, topic, name, before.get(name), after.get(name))
