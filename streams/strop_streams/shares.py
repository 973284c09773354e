"""A batch's events by agent. An agent at a time keeps that agent's state in the processor's cache."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from strop_schemas.avro_runs import DecodedRuns
from strop_schemas.event_table import EventTable, Selection
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import agents_in
from strop_streams.encoded_events import EncodedEvents, Segment
from strop_streams.log import Batch, joined
from strop_streams.optional_imports import load_arrow_without_pandas

load_arrow_without_pandas()

# With more agents than this, turning to each costs more than its events do.
CROWD = 500
_SAMPLED_EVENTS = 2_000
# What a batch takes while it is folded: its lines, canonical bytes and columns, or else an object for each event.
_BYTES_A_TEXT_BYTE, _BYTES_A_DECODED_EVENT = 3, 1_200
_BATCH_SHARE, _LONG_BATCH_BYTES = 0.8, 32 * 2**20
_SCANNED_BYTES = 2**18
# How a run or a score begins in the log, unless its agent's name needs an escape.
_OPENING = r'^\{"type":"run(?:_scored)?","agent":"(?P<agent>[^"\\]*)"'


Shares = dict[str, Selection]


def table_of(events: Sequence[AnyEvent]) -> EventTable:
    if not isinstance(events, EncodedEvents):
        return EventTable.of(events, events.columns if isinstance(events, DecodedRuns) else None)
    parts: list[Any] = []
    for is_ready, segments in groupby(events.segments, lambda segment: segment.table is not None):
        if is_ready:
            parts += [segment.table for segment in segments]
        else:
            parts.append(EventTable.of(chain.from_iterable(segment.decoded(for_fold=True) for segment in segments)))
    table = EventTable.joined(parts)
    # The parts would otherwise keep their memory for as long as the whole does.
    events.segments[:], parts = [segment._replace(table=None) for segment in events.segments], []
    if table.canonical.nbytes > _LONG_BATCH_BYTES:
        pa.default_memory_pool().release_unused()
    return table


def only_agents(batch: Batch, covers: Callable[[str], bool]) -> Batch:
    """The other agents' lines are not decoded."""
    events = batch.events
    lines = _lines_of(events.text()) if isinstance(events, EncodedEvents) else None
    agents = _agents_of(events if lines is None else lines).dictionary_encode()
    # A damaged line is refused when it is decoded.
    is_covered = [covers(name.decode(errors="replace")) for name in agents.dictionary.to_pylist()]
    if (mask := np.array(is_covered, bool)[agents.indices.to_numpy()]).all():
        return batch
    is_kept = mask.tolist()
    if lines is None:
        events = list(compress(events, is_kept))
    else:
        events = EncodedEvents([Segment.read(bytes(_text_of(lines.filter(mask))))] if mask.any() else [])
    offsets, times = list(compress(batch.offsets, is_kept)), list(compress(batch.logged_at_ms, is_kept))
    return Batch(batch.partition, events, offsets, times, batch.end)


def is_crowded(events: Sequence[AnyEvent]) -> bool:
    """Judged by the first events."""
    if len(events) <= CROWD:
        return False
    if not isinstance(events, EncodedEvents):
        return len({event.agent for event in events[:_SAMPLED_EVENTS]}) > CROWD
    texts, count = [], 0
    for segment in events.segments:
        texts.append(segment.text)
        if (count := count + segment.events) >= _SAMPLED_EVENTS:
            break
    return len(_agents_of(_lines_of(b"".join(texts))[:_SAMPLED_EVENTS]).unique()) > CROWD


def memory_for(events: Sequence[AnyEvent]) -> int:
    if isinstance(events, EncodedEvents):
        return _BYTES_A_TEXT_BYTE * sum(len(segment.text) for segment in events.segments)
    return _BYTES_A_DECODED_EVENT * len(events)


def fills_memory(events: Sequence[AnyEvent], memory: int) -> bool:
    return memory_for(events) >= _BATCH_SHARE * memory


def next_batch(batches: Iterator[Batch], has_crowd: bool, memory: int) -> Batch | None:
    """For a crowd, as many as nearly fill the memory, so that each agent is loaded, reported and saved less often."""
    gathered, size = [], 0
    for batch in batches:
        gathered.append(batch)
        has_crowd, size = has_crowd or is_crowded(batch.events), size + memory_for(batch.events)
        if not has_crowd or size >= _BATCH_SHARE * memory:
            break
    return joined(gathered) if gathered else None


def room_for_agents(memory: int, events: Sequence[AnyEvent] = ()) -> int:
    """While these events are folded."""
    return max(memory - memory_for(events), memory // 4)


def _lines_of(text: bytes) -> pa.LargeBinaryArray:
    """Each with its end. The text is not copied."""
    codes, starts = np.frombuffer(text, np.uint8), range(0, len(text), _SCANNED_BYTES)
    ends = [np.flatnonzero(codes[start : start + _SCANNED_BYTES] == ord("\n")) + start + 1 for start in starts]
    bounds = np.concatenate([np.zeros(1, np.int64), *ends])
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(text)])


def _text_of(lines: pa.LargeBinaryArray) -> memoryview:
    """Of lines that were just taken out of others, and so fill their buffer."""
    return memoryview(lines.buffers()[2])


def _agents_of(events: Sequence[AnyEvent] | pa.LargeBinaryArray) -> pa.Array:
    if not isinstance(events, pa.Array):
        return pa.array([event.agent for event in events], pa.large_binary())
    agents = pc.struct_field(pc.extract_regex(events, _OPENING), 0)
    if not agents.null_count:
        return agents
    others = agents_in(events.filter(is_other := agents.is_null()).to_pylist())
    return pc.replace_with_mask(agents, is_other, pa.array(others, agents.type))
