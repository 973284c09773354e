"""An agent's state as bytes: typed data, with a version for each learner."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from strop_processors import registry
from strop_processors.agent import Agent
from strop_processors.id_index import IdIndex, PackedIds, SortedIds
from strop_processors.learner import Learner
from strop_processors.record import Record
from strop_processors.state import decode_state, encode_state
from strop_schemas import limits

# Gives the bytes stored under each name, in order, or None.
Fetch = Callable[[Sequence[str]], Iterable[bytes | None]]
# Before an agent's name, it asks for the state in its checkpoint. No agent has so long a name.
SEALED = "sealed:".ljust(limits.NAME_CHARS, ".")


class UnreadableState(ValueError):
    """The bytes are damaged, or a later release wrote them."""


class _Snapshot(Struct):
    record: Record
    # By name: the version of each one's state, and that state.
    learners: dict[str, tuple[int, Raw]]


def dump_agent(agent: Agent) -> bytes:
    """All of its state. Take its decisions and reports first: they are not saved."""

    def whole(ids: IdIndex) -> IdIndex:
        blocks = list(map(PackedIds.of, ids.closed_levels))
        return replace(ids, saved_blocks=[], unsaved_blocks=blocks, closed_levels=[])

    return _dump(agent, whole)


def dump_changes(agent: Agent) -> dict[str, bytes]:
    """By name, to be stored in this order: the blocks of ids that were not saved before, then the rest of the state."""
    blocks = {}
    for kind, ids in agent.record.id_indexes().items():
        for block in ids.unsaved_blocks:
            # The places settle what it holds, whichever worker wrote it. No agent has so long a name.
            name = f"{kind}:{block.first_place}-{block.last_place}:{agent.name}:".ljust(limits.NAME_CHARS + 1, ".")
            ids.saved_blocks.append(name)
            blocks[name] = encode_state(block)
        ids.unsaved_blocks = []
    return blocks | {agent.name: _dump(agent, lambda ids: replace(ids, closed_levels=[]))}


def load_agent(
    encoded: bytes, fetch: Fetch = lambda _: (), on_block: Callable[[IdIndex], None] = lambda _: None
) -> Agent:
    """`fetch` is for what `dump_changes` gave. Raises UnreadableState."""
    try:
        snapshot = decode_state(encoded, _Snapshot)
        _load_blocks(snapshot.record, fetch, on_block)
        saved = snapshot.learners
        kinds = [kind for kind in registry.LEARNERS if kind.name in saved]
        agent = Agent.restored(snapshot.record, {kind: _upcast(kind, *saved[kind.name]) for kind in kinds})
    except (msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
        raise UnreadableState(str(error)) from error
    return agent


def load_ids(encoded: bytes, on_block: Callable[[IdIndex], None]) -> dict[str, IdIndex]:
    """Only the ids of what `dump_agent` gave."""
    record = decode_state(encoded, _Snapshot).record
    _load_blocks(record, lambda _: (), on_block)
    return {kind: replace(ids, unsaved_blocks=[]) for kind, ids in record.id_indexes().items()}


def _load_blocks(record: Record, fetch: Fetch, on_block: Callable[[IdIndex], None]) -> None:
    for kind, ids in record.id_indexes().items():
        for block in _blocks(record, kind, fetch):
            ids.add_block(block)
            on_block(ids)


def _blocks(record: Record, kind: str, fetch: Fetch) -> Iterator[SortedIds]:
    """Retention deletes the blocks whose ids a checkpoint holds, so the missing ones are taken from there."""
    ids, missing_up_to = record.id_indexes()[kind], 0
    for name, block in zip(ids.saved_blocks, fetch(ids.saved_blocks), strict=True):
        if block:
            yield decode_state(block, PackedIds).unpacked()
        else:
            missing_up_to = int(re.split("[:-]", name)[2])
    if missing_up_to:
        (state,) = fetch([SEALED + record.name])
        if not state or (sealed := decode_state(state, _Snapshot).record).place < missing_up_to:
            raise ValueError("a block of ids is missing")
        yield from sealed.id_indexes()[kind].up_to(missing_up_to)
    yield from map(PackedIds.unpacked, ids.unsaved_blocks)


def _dump(agent: Agent, to_save: Callable[[IdIndex], IdIndex]) -> bytes:
    record = replace(agent.record, **{kind: to_save(ids) for kind, ids in agent.record.id_indexes().items()})
    learners = {it.name: (len(it.upcasts), it.state) for it in agent.learners.values()}
    return encode_state({"record": record, "learners": learners})


def _upcast(kind: type[Learner[Any]], version: int, encoded: bytes | Raw) -> Any:
    if version > len(kind.upcasts):
        raise ValueError(f"a later release saved the state of {kind.name}")
    for upcast in kind.upcasts[version:]:
        encoded = encode_state(upcast(msgspec.msgpack.decode(encoded)))
    return decode_state(encoded, kind.state_type)
