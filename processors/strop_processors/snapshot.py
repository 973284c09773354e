"""An agent's state as bytes: typed data, with a version for each learner."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from strop_processors import legacy, registry
from strop_processors.agent import Agent, AgentState
from strop_processors.learner import Learner
from strop_processors.state import decode_state, encode_state


class UnreadableState(ValueError):
    """The bytes are damaged, or a later release wrote them."""


class _Snapshot(Struct):
    agent: AgentState
    # By name: the version of each one's state, and that state.
    learners: dict[str, tuple[int, Raw]]
    legacy: bytes


def dump_agent(agent: Agent) -> bytes:
    """Take its decisions and reports first: they are not saved."""
    learners = {it.name: (len(it.upcasts), it.state) for it in agent.learners.values() if it.state_type}
    return encode_state({"agent": agent.state, "learners": learners, "legacy": legacy.dump(agent)})


def load_agent(encoded: bytes) -> Agent:
    """Raises UnreadableState."""
    try:
        snapshot = decode_state(encoded, _Snapshot)
        saved = snapshot.learners
        kinds = [kind for kind in registry.LEARNERS if kind.state_type and kind.name in saved]
        states = {kind: _upcast(kind, *saved[kind.name]) for kind in kinds}
        agent = Agent.restored(snapshot.agent, states)
        legacy.load(agent, snapshot.legacy)
    except (msgspec.DecodeError, LookupError, TypeError, ValueError, AttributeError, ImportError) as error:
        raise UnreadableState(str(error)) from error
    return agent


def _upcast(kind: type[Learner[Any]], version: int, encoded: bytes | Raw) -> Any:
    if version > len(kind.upcasts):
        raise ValueError(f"a later release saved the state of {kind.name}")
    for upcast in kind.upcasts[version:]:
        encoded = encode_state(upcast(msgspec.msgpack.decode(encoded)))
    return decode_state(encoded, kind.state_type)
