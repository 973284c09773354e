"""Runs a batch at a time, as Arrow columns, in which they take a fifth of the memory."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyruhvro
from msgspec.structs import astuple
from numpy.typing import NDArray

from strop_schemas.avro_codec import RUN_SCHEMA
from strop_schemas.run import Run

RUN_COLUMNS: pa.Schema = pyruhvro.avro_to_arrow_schema(RUN_SCHEMA.text)
# The columns that hold lists of records.
RECORD_LISTS = ("other_slots", "failed_steps")
_TYPES = {field.name: field.type for field in RUN_COLUMNS}
_REPEATED = {"agent", "task", "strategy", "slot", "experiment", "weights", "revision", "source", "context"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# About 1,100 years either side of it.
_HELD_MICROSECONDS = range(-(2**55), 2**55)
# Enough to spread a conversion's fixed cost, and few enough to stay in the processor's cache.
RUNS_A_CHUNK = 1_000
# No UTF-8 text holds it.
_SEPARATOR = b"\xff"


def run_columns(runs: Sequence[Run]) -> pa.RecordBatch:
    # One pass over the runs costs less than a pass for each field.
    flat: list[Any] = []
    for run in runs:
        flat += astuple(run)
    arrays = [column_of(name, flat[at :: len(_TYPES)]) for at, name in enumerate(_TYPES)]
    return pa.RecordBatch.from_arrays(arrays, schema=RUN_COLUMNS)


def column_of(name: str, values: Sequence[Any]) -> pa.Array:
    if not values or (values[0] is None and values.count(None) == len(values)):
        return _nulls(name, len(values))
    if name == "timestamp":
        # Arrow reads a datetime field by field and asks its zone, which a span spares it.
        spans = [None if moment is None else moment - _EPOCH for moment in values]
        return pa.array(spans, pa.duration("us"), from_pandas=False).view(_TYPES[name])
    return pa.array(msgspec.to_builtins(values) if name in RECORD_LISTS else values, _TYPES[name], from_pandas=False)


@lru_cache(maxsize=1_024)
def _nulls(name: str, count: int) -> pa.Array:
    return pa.nulls(count, _TYPES[name])


def values_of(name: str, column: pa.Array) -> list[Any]:
    """As plain Python values."""
    if column.null_count == len(column):
        return [None] * len(column)
    if name in _REPEATED:
        distinct, codes = coded(column)
        return distinct[codes].tolist()  # type: ignore[no-any-return]
    if name == "timestamp":
        return _times(column)
    values: list[Any]
    if pa.types.is_primitive(column.type) and not column.null_count:
        values = column.to_numpy(zero_copy_only=False).tolist()
    else:
        values = column.to_pylist(maps_as_pydicts="lossy" if name in ("other_slots", "scores") else None)
    return values


def _times(column: pa.Array) -> list[Any]:
    if not all(it.as_py() in _HELD_MICROSECONDS for it in pc.min_max(column.view(pa.int64())).values()):
        # A producer's number may be no time that Python can hold. As text, it is refused with its run.
        return [text and text + "Z" for text in column.cast(pa.string()).to_pylist()]
    spans = column.view(pa.duration("us")).to_numpy(zero_copy_only=False).tolist()
    return [None if span is None else _EPOCH + span for span in spans]


def coded(column: pa.Array) -> tuple[NDArray[np.object_], NDArray[np.integer]]:
    """The distinct texts or mappings, and each row's place among them.

    One object for each distinct value is quicker to make, to look up and to free.
    """
    if column.null_count == len(column):
        return np.empty(1, object), np.zeros(len(column), np.uint8)
    is_map = pa.types.is_map(column.type)
    found = (_spelled_out(column) if is_map else column).dictionary_encode(null_encoding="encode")
    codes = found.indices.to_numpy()
    if is_map:
        examples = np.empty(len(found.dictionary), np.int64)
        examples[codes] = np.arange(len(codes))
        distinct = [dict(pairs) if pairs else None for pairs in column.take(examples).to_pylist()]
    else:
        distinct = found.dictionary.to_pylist()
    return np.array(distinct, object), codes


def _spelled_out(maps: pa.MapArray) -> pa.Array:
    """Bytes that are equal just where the maps are, since Arrow does not compare maps."""
    keys, items = (part.cast(pa.string()).view(pa.binary()) for part in (maps.keys, maps.items))
    pairs = pc.binary_join_element_wise(keys, items, _SEPARATOR)
    return pc.binary_join(pa.ListArray.from_arrays(maps.offsets, pairs), _SEPARATOR)
