"""Events as the fold reads them: columns and canonical bytes, with no object for a run until one is asked for."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC
from functools import cached_property, lru_cache
from itertools import chain, islice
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
from strop_schemas.json_codec import decode_lines
from strop_schemas.other_columns import OTHER_COLUMNS, other_columns
from strop_schemas.run import Run
from strop_schemas.run_columns import RUNS_A_CHUNK, coded, joined_columns, run_columns
from strop_schemas.score import Score

Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

RUN, SCORE, OTHER = range(3)
_IDS, _OTHER_FIELDS = ("run_id", "event_id"), frozenset(OTHER_COLUMNS.names)
_KINDS: dict[type, int] = {Run: RUN, Score: SCORE}
# One object for a text in every batch, which agents then share, and which a dict finds without comparing.
_shared = lru_cache(maxsize=2**14)(lambda text: text)


class EventTable:
    """A batch in the order of the log. What is derived from a column is worked out once, for all agents together."""

    def __init__(
        self,
        columns: pa.RecordBatch,
        others: pa.RecordBatch,
        canonical: pa.Array,
        kinds: NDArray[np.uint8],
        rest: list[Any],
    ) -> None:
        """Each has a row for each event. `columns` has a run's fields, and `others` what any other event holds."""
        self.columns, self.others, self.canonical, self.kinds = columns, others, canonical, kinds
        # The events that are neither runs nor scores, which are few.
        self._rest = rest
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
        kinds = np.zeros(len(events), np.uint8)
        if others := [event for event in events if type(event) is not Run]:
            if [it for it in others if type(it) is not Score or it.timestamp]:
                events = list(map(_plain, events))
                others = [event for event in events if type(event) is not Run]
            kinds = np.frombuffer(bytes([_KINDS.get(type(event), OTHER) for event in events]), np.uint8)
        data, bounds = Canonical.of(events)
        buffers = [None, pa.array(bounds, pa.int64()).buffers()[1], pa.py_buffer(data)]
        canonical = pa.Array.from_buffers(pa.large_binary(), len(events), buffers)
        columns = run_columns(events) if columns is None else columns
        return cls(
            columns,
            other_columns(others, kinds != RUN),
            canonical,
            kinds,
            [it for it in others if type(it) is not Score],
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) <= 1:
            return parts[0] if parts else cls.of([])
        return cls(
            joined_columns([it.columns for it in parts]),
            pa.concat_batches([it.others for it in parts]),
            pa.concat_arrays([it.canonical for it in parts]),
            np.concatenate([it.kinds for it in parts]),
            [event for it in parts for event in it._rest],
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

    def column(self, field: str) -> pa.Array:
        return (self.others if field in _OTHER_FIELDS else self.columns)[field]

    def other(self, index: int) -> Any:
        """An event that is no run. A score comes as a `Score`."""
        if self.kinds[index] == OTHER:
            return self._rest_by_index[index]
        return _plain(decode_lines(self.others["body"][index].as_py().encode(), for_fold=True)[0])

    @cached_property
    def _rest_by_index(self) -> dict[int, Any]:
        return dict(zip((self.kinds == OTHER).nonzero()[0].tolist(), self._rest, strict=True))

    def derived(self, make: Callable[..., Any], field: str, *more: str) -> Any:
        """What the function makes of a field's column."""
        if (key := (make, field, *more)) not in self._derived:
            self._derived[key] = make(self.column(field), *more)
        return self._derived[key]

    def keys(self, field: str) -> NDArray[np.uint64]:
        if field in _IDS:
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
        """Decoded each time. A run holds just what the running hash covers."""
        index = int(self.indexes[row])
        return self.canonical.run(row) if self.table.kinds[index] == RUN else self.table.other(index)

    @property
    def success(self) -> Mask:
        return self.table.derived(_to_numpy, "success")[self.indexes]  # type: ignore[no-any-return]

    def has(self, field: str) -> Mask:
        """Where the field is not None."""
        return self._flags(self.table.derived(_are_given, field))

    def has_key(self, field: str, key: str) -> Mask:
        """Where the field is a mapping with that key."""
        return self._flags(self.table.derived(_have_key, field, key))

    def equals(self, field: str, text: str | None) -> Mask:
        return self.keys(field) == key_of(text)  # type: ignore[no-any-return]

    def numbers(self, field: str) -> NDArray[np.float64]:
        """With NaN for None."""
        return self.table.derived(_to_floats, field)[self.indexes]  # type: ignore[no-any-return]

    def keys(self, field: str) -> NDArray[np.uint64]:
        """`key_of` each value of a text field."""
        return self.table.keys(field)[self.indexes]

    def values(self, field: str) -> list[Any]:
        """Of a field that holds text or a mapping. Equal values are one object: do not change it."""
        if field in _IDS:
            return self.table.column(field).take(self.indexes).to_pylist()  # type: ignore[no-any-return]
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
    """They never repeat, so coding them would gain nothing."""
    keys, given = np.zeros(len(ids), np.uint64), ids.drop_null().view(pa.binary())
    chunks = (given[start : start + RUNS_A_CHUNK].to_pylist() for start in range(0, len(given), RUNS_A_CHUNK))
    keys[_to_numpy(ids.is_valid())] = np.fromiter(map(xxh3_64_intdigest, chain.from_iterable(chunks)), np.uint64)
    return keys
