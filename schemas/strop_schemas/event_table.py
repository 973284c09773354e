"""Events as the fold reads them: columns and canonical bytes, with no object for a run until one is asked for."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC
from functools import lru_cache
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from strop_schemas.canonical import Canonical, key_of
from strop_schemas.events import AnyEvent
from strop_schemas.events.corrections import RunScored
from strop_schemas.run import Run
from strop_schemas.run_columns import RUNS_A_CHUNK, coded, joined_columns, run_columns
from strop_schemas.score import Score

Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

RUN, SCORE, OTHER = range(3)
_KINDS: dict[type, int] = {Run: RUN, Score: SCORE}
# One object for a text in every batch, which agents then share, and which a dict finds without comparing.
_shared = lru_cache(maxsize=2**14)(lambda text: text)


class EventTable:
    """A batch in the order of the log. What is derived from a column is worked out once, for all agents together."""

    def __init__(
        self, columns: pa.RecordBatch, canonical: pa.Array, kinds: NDArray[np.uint8], others: NDArray[np.object_]
    ) -> None:
        self.columns, self.canonical, self.kinds = columns, canonical, kinds
        # Each event that is no run, and None for each run. Every score is a `Score`, timed in UTC.
        self.others = others
        self._derived: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def of(cls, events: Iterable[AnyEvent], columns: pa.RecordBatch | None = None) -> Self:
        """A few at a time, so that each step finds them in the processor's cache. Give their columns if they exist."""
        rest, parts, done = iter(events), [], 0
        while chunk := list(islice(rest, RUNS_A_CHUNK)):
            parts.append(cls._of_chunk(chunk, None if columns is None else columns[done : (done := done + len(chunk))]))
        return cls.joined(parts or [cls._of_chunk([], None)])

    @classmethod
    def _of_chunk(cls, events: list[Any], columns: pa.RecordBatch | None) -> Self:
        kinds, others = np.zeros(len(events), np.uint8), np.empty(len(events), object)
        if [event for event in events if type(event) is not Run]:
            events = [
                it if type(it) is Run or (type(it) is Score and not it.timestamp) else _plain(it) for it in events
            ]
            kinds = np.frombuffer(bytes([_KINDS.get(type(event), OTHER) for event in events]), np.uint8)
            others = np.fromiter(events, object, len(events))
            others[kinds == RUN] = None
        data, bounds = Canonical.of(events)
        buffers = [None, pa.array(bounds, pa.int64()).buffers()[1], pa.py_buffer(data)]
        canonical = pa.Array.from_buffers(pa.large_binary(), len(events), buffers)
        return cls(run_columns(events) if columns is None else columns, canonical, kinds, others)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) <= 1:
            return parts[0] if parts else cls.of([])
        return cls(
            joined_columns([it.columns for it in parts]),
            pa.concat_arrays([it.canonical for it in parts]),
            np.concatenate([it.kinds for it in parts]),
            np.concatenate([it.others for it in parts]),
        )

    def __len__(self) -> int:
        return len(self.kinds)

    def by_agent(self) -> dict[str, "Selection"]:
        """In order of first appearance."""
        names, codes = self.derived(_coded, "agent")
        # numpy sorts small integers by radix.
        order = codes.astype(np.min_scalar_type(len(names))).argsort(kind="stable")
        ends = np.bincount(codes).cumsum().tolist()
        return {it: Selection(self, order[start:end]) for it, start, end in zip(names, [0, *ends], ends, strict=False)}

    def derived(self, make: Callable[..., Any], field: str, *more: str) -> Any:
        """What the function makes of a field's column."""
        if (key := (make, field, *more)) not in self._derived:
            self._derived[key] = make(self.columns[field], *more)
        return self._derived[key]

    def keys(self, field: str) -> NDArray[np.uint64]:
        if field == "run_id":
            return self.derived(_keys_of_ids, field)  # type: ignore[no-any-return]
        if (key := (key_of, field)) not in self._derived:
            distinct, codes = self.derived(_coded, field)
            self._derived[key] = np.fromiter(map(key_of, distinct), np.uint64, len(distinct))[codes]
        return self._derived[key]  # type: ignore[no-any-return]


class Selection:
    """Some of a table's events, in order. Each column has an entry for each of them."""

    __slots__ = ("_canonical", "indexes", "table")

    def __init__(self, table: EventTable, indexes: Indexes) -> None:
        self.table, self.indexes = table, indexes
        self._canonical: Canonical | None = None

    @classmethod
    def of(cls, events: Iterable[AnyEvent]) -> Self:
        return cls(table := EventTable.of(events), np.arange(len(table)))

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, chosen: slice | Indexes | Mask) -> "Selection":
        part = Selection(self.table, self.indexes[chosen])
        if self._canonical and isinstance(chosen, slice):
            start, stop, _ = chosen.indices(len(self))
            part._canonical = self._canonical.between(start, stop)
        return part

    @property
    def kinds(self) -> NDArray[np.uint8]:
        return self.table.kinds[self.indexes]

    @property
    def canonical(self) -> Canonical:
        if self._canonical is None:
            _, bounds, data = pc.call_function("array_take", [self.table.canonical, pa.array(self.indexes)]).buffers()
            self._canonical = Canonical(memoryview(data), memoryview(bounds).cast("q")[: len(self) + 1])
        return self._canonical

    def event(self, row: int) -> Any:
        """A run is decoded each time, so it holds just what the running hash covers."""
        return self.table.others[self.indexes[row]] or self.canonical.run(row)

    @property
    def success(self) -> Mask:
        return self.table.derived(_to_numpy, "success")[self.indexes]  # type: ignore[no-any-return]

    def has(self, field: str) -> Mask:
        """Where the field is not None."""
        return self._flags(self.table.derived(_are_given, field))

    def has_key(self, field: str, key: str) -> Mask:
        """Where the field is a mapping with that key."""
        return self._flags(self.table.derived(_have_key, field, key))

    def equals(self, field: str, text: str) -> Mask:
        return self.keys(field) == key_of(text)  # type: ignore[no-any-return]

    def numbers(self, field: str) -> NDArray[np.float64]:
        """With NaN for None."""
        return self.table.derived(_to_floats, field)[self.indexes]  # type: ignore[no-any-return]

    def keys(self, field: str) -> NDArray[np.uint64]:
        """`key_of` each value of a text field."""
        return self.table.keys(field)[self.indexes]

    def values(self, field: str) -> list[Any]:
        """Of a field that holds text or a mapping. Equal values are one object: do not change it."""
        distinct, codes = self.table.derived(_coded, field)
        return distinct[codes[self.indexes]].tolist()  # type: ignore[no-any-return]

    def _flags(self, flags: Mask | None) -> Mask:
        return np.zeros(len(self.indexes), bool) if flags is None else flags[self.indexes]


def _plain(event: Any) -> Any:
    """A snapshot and Avro keep the instant and lose the zone, so learners never see one."""
    event = event.to_score() if isinstance(event, RunScored) else event
    if type(event) is Score and event.timestamp and event.timestamp.tzinfo is not UTC:
        return replace(event, timestamp=event.timestamp.astimezone(UTC))
    return event


def _coded(column: pa.Array) -> tuple[NDArray[np.object_], NDArray[np.integer]]:
    """Mappings are sorted, since no result may depend on what the running hash does not cover."""
    distinct, codes = coded(column)
    if pa.types.is_map(column.type):
        return np.array([it and dict(sorted(it.items())) for it in distinct], object), codes
    return np.array(list(map(_shared, distinct)), object), codes


def _to_numpy(column: pa.Array) -> NDArray[Any]:
    return column.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _to_floats(column: pa.Array) -> NDArray[np.float64]:
    return _to_numpy(column).astype(float, copy=False)


def _are_given(column: pa.Array) -> Mask | None:
    return None if column.null_count == len(column) else _to_numpy(column.is_valid())


def _have_key(maps: pa.MapArray, key: str) -> Mask | None:
    if maps.null_count == len(maps) or not pc.equal(maps.keys, pa.scalar(key, pa.string())).true_count:
        return None
    return _are_given(pc.map_lookup(maps, pa.scalar(key, pa.string()), "first"))


def _keys_of_ids(ids: pa.Array) -> NDArray[np.uint64]:
    chunks = (ids[start : start + RUNS_A_CHUNK].view(pa.binary()) for start in range(0, len(ids), RUNS_A_CHUNK))
    return np.concatenate([np.fromiter(map(xxh3_64_intdigest, it.to_pylist()), np.uint64, len(it)) for it in chunks])
