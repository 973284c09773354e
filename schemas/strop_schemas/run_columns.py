"""Runs a batch at a time: as Arrow columns, and through those to and from Avro."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyruhvro
from numpy.typing import NDArray

from strop_schemas.avro_codec import HEADER_BYTES, RUN_SCHEMA
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import admit, parse_fields
from strop_schemas.run import Run

RUN_COLUMNS: pa.Schema = pyruhvro.avro_to_arrow_schema(RUN_SCHEMA.text)
_REPEATED_NAMES = {"agent", "task", "strategy", "slot", "experiment", "revision", "source"}
_TYPES = {field.name: field.type for field in RUN_COLUMNS}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Enough to spread a conversion's fixed cost, and few enough to stay in the processor's cache.
_FEWEST_RUNS_A_CHUNK, _MOST_RUNS_A_CHUNK = 200, 500

# msgspec checks a run's limits only as it converts another type into one. The tag spares it a failed lookup.
_UncheckedRun = msgspec.defstruct("_UncheckedRun", RUN_COLUMNS.names, namespace={"type": "run"}, gc=False)


class DecodedRuns(list[Run]):
    """Runs with the columns that they were decoded from, which say just the same. A slice keeps its part of them."""

    def __init__(self, runs: Sequence[Run], columns: pa.RecordBatch) -> None:
        super().__init__(runs)
        self.columns = columns

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return DecodedRuns(found, self.columns[index]) if isinstance(index, slice) else found


class RunColumns:
    """Gathers runs into a table, in which they take a fifth of the memory."""

    def __init__(self) -> None:
        self._waiting: list[Run] = []
        self._chunks: list[list[pa.Array]] = []
        self._rows_held = 0
        self._last_source: pa.RecordBatch | None = None
        # For each run, its row among all the chunks.
        self._order: list[range | NDArray[np.int64]] = []
        self.bytes = 0

    def add(self, runs: Sequence[Run]) -> None:
        self._waiting += runs
        if len(self._waiting) >= _FEWEST_RUNS_A_CHUNK:
            self._convert()

    def add_decoded(self, runs: DecodedRuns, indexes: Sequence[int]) -> None:
        """Those at these indexes, which need no converting."""
        self._convert()
        if runs.columns is not self._last_source:
            self._hold(runs.columns.columns, runs.columns.nbytes)
            self._last_source = runs.columns
        self._order.append(np.add(indexes, self._rows_held - len(runs)))

    def table(self) -> pa.Table:
        self._convert()
        table = pa.Table.from_arrays(list(map(pa.concat_arrays, zip(*self._chunks, strict=True))), schema=RUN_COLUMNS)
        is_in_order = all(isinstance(rows, range) for rows in self._order)
        return table if is_in_order else table.take(np.concatenate(self._order))

    def _convert(self) -> None:
        runs, self._waiting = self._waiting, []
        for start in range(0, len(runs), _MOST_RUNS_A_CHUNK):
            chunk = runs[start : start + _MOST_RUNS_A_CHUNK]
            self._order.append(range(self._rows_held, self._rows_held + len(chunk)))
            columns = list(map(_column, _TYPES, zip(*map(msgspec.structs.astuple, chunk), strict=True)))
            self._hold(columns, sum(column.get_total_buffer_size() for column in columns))
            self._last_source = None

    def _hold(self, columns: list[pa.Array], size: int) -> None:
        self._chunks.append(columns)
        self._rows_held += len(columns[0])
        self.bytes += size


def _column(name: str, values: Sequence[Any]) -> pa.Array:
    if values[0] is None and values.count(None) == len(values):
        return _nulls(name, len(values))
    if name == "timestamp":
        # Arrow reads a datetime field by field and asks its zone, which a span spares it.
        spans = [None if moment is None else moment - _EPOCH for moment in values]
        return pa.array(spans, pa.duration("us"), from_pandas=False).view(_TYPES[name])
    return pa.array(msgspec.to_builtins(values) if name == "other_slots" else values, _TYPES[name], from_pandas=False)


@lru_cache(maxsize=1_024)
def _nulls(name: str, count: int) -> pa.Array:
    return pa.nulls(count, _TYPES[name])


def encode_runs(runs: Sequence[Run]) -> list[bytes]:
    """Each run as one Avro record in single-object encoding."""
    if not runs:
        return []
    columns = RunColumns()
    columns.add(runs)
    chunks = (pyruhvro.serialize_record_batch(it, RUN_SCHEMA.text, 1)[0] for it in columns.table().to_batches())
    return [RUN_SCHEMA.header + record for records in chunks for record in records.to_pylist()]


def decode_runs(values: Sequence[bytes]) -> Sequence[AnyEvent | BadEvent]:
    """The checked and redacted run in each value, or what is wrong with it. All have the run schema's header."""
    try:
        columns = pyruhvro.deserialize_array([value[HEADER_BYTES:] for value in values], RUN_SCHEMA.text)
        # pyruhvro lets invalid UTF-8 through.
        columns.validate(full=True)
    except ValueError as error:
        if len(values) == 1:
            return [BadEvent(f"not a valid Avro run: {error}")]
        # One bad record fails its whole batch.
        middle = len(values) // 2
        return [*decode_runs(values[:middle]), *decode_runs(values[middle:])]
    unchecked = list(map(_UncheckedRun, *map(_values, columns.column_names, columns.columns)))
    try:
        runs = admit(msgspec.convert(unchecked, list[Run], from_attributes=True))
    except (msgspec.ValidationError, BadEvent):
        return [_parse(msgspec.structs.asdict(run)) for run in unchecked]
    return DecodedRuns(runs, columns) if _say_the_same(runs, unchecked, columns) else runs


def _say_the_same(runs: list[Run], unchecked: list[Any], columns: pa.RecordBatch) -> bool:
    """Nothing was redacted, and no map has lost a key that it held twice."""
    for name in ("error", "context"):
        if list(map(attrgetter(name), runs)) != list(map(attrgetter(name), unchecked)):
            return False
    return columns["other_slots"].null_count == len(runs) and all(
        sum(map(len, filter(None, map(attrgetter(name), runs)))) == len(columns[name].keys)
        for name in ("context", "weights")
    )


def _parse(fields: dict[str, Any]) -> AnyEvent | BadEvent:
    try:
        return parse_fields(fields)
    except BadEvent as error:
        return error


def _values(name: str, column: pa.Array) -> list[Any]:
    if column.null_count == len(column):
        return [None] * len(column)
    if name in _REPEATED_NAMES:
        # One string for each distinct name is quicker to make, to look up and to free.
        coded = column.dictionary_encode(null_encoding="encode")
        return list(map(coded.dictionary.to_pylist().__getitem__, coded.indices.to_numpy().tolist()))
    if pa.types.is_timestamp(column.type):
        # Arrow writes the text and msgspec reads it in less time than Arrow takes to make a datetime.
        return [text and text + "Z" for text in column.cast(pa.string()).to_pylist()]
    if pa.types.is_map(column.type):
        return [dict(pairs) if pairs else None for pairs in column.to_pylist()]
    values: list[Any] = column.to_pylist(maps_as_pydicts="lossy" if pa.types.is_list(column.type) else None)
    return values
