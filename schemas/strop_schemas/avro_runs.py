"""Runs to and from Avro a batch at a time, through Arrow."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa
import pyruhvro

from strop_schemas.avro_codec import HEADER_BYTES, RUN_SCHEMA, RUN_SCHEMAS
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import admit, parse_fields
from strop_schemas.run import Run
from strop_schemas.run_columns import RECORD_LISTS, RUN_COLUMNS, run_columns, values_of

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


def encode_runs(runs: Sequence[Run]) -> list[bytes]:
    """Each run as one Avro record in single-object encoding."""
    if not runs:
        return []
    records = pyruhvro.serialize_record_batch(run_columns(runs), RUN_SCHEMA.text, 1)[0]
    return [RUN_SCHEMA.header + record for record in records.to_pylist()]


def decode_runs(values: Sequence[bytes]) -> Sequence[AnyEvent | BadEvent]:
    """The checked and redacted run in each value, or what is wrong with it. All have a header in RUN_SCHEMAS."""
    headers = [value[:HEADER_BYTES] for value in values]
    if len(versions := set(headers)) != 1:
        runs = {header: iter(decode_runs([it for it in values if it.startswith(header)])) for header in versions}
        return [next(runs[header]) for header in headers]
    return _decode_version(values, RUN_SCHEMAS[headers[0]].text)


def _decode_version(values: Sequence[bytes], schema: str) -> Sequence[AnyEvent | BadEvent]:
    try:
        columns = pyruhvro.deserialize_array([value[HEADER_BYTES:] for value in values], schema)
        # pyruhvro lets invalid UTF-8 through.
        columns.validate(full=True)
    except ValueError as error:
        if len(values) == 1:
            return [BadEvent(f"not a valid Avro run: {error}")]
        # One bad record fails its whole batch.
        middle = len(values) // 2
        return [*_decode_version(values[:middle], schema), *_decode_version(values[middle:], schema)]
    for field in list(RUN_COLUMNS)[columns.num_columns :]:
        columns = columns.append_column(field, pa.nulls(len(columns), field.type))
    fields = {name: values_of(name, columns[name]) for name in columns.column_names}
    unchecked = list(map(_UncheckedRun, *fields.values()))
    try:
        runs = admit(msgspec.convert(unchecked, list[Run], from_attributes=True))
    except (msgspec.ValidationError, BadEvent):
        return [_parse(msgspec.structs.asdict(run)) for run in unchecked]
    return DecodedRuns(runs, columns) if _say_the_same(runs, fields, columns) else runs


def _say_the_same(runs: list[Run], values: dict[str, list[Any]], columns: pa.RecordBatch) -> bool:
    """Nothing was redacted, and no map has lost a key that it held twice."""
    given = {name for name in columns.column_names if columns[name].null_count < len(runs)}
    for name in given & {"error", "context", "sticky_key"}:
        if list(map(attrgetter(name), runs)) != values[name]:
            return False
    return given.isdisjoint(RECORD_LISTS) and all(
        sum(map(len, filter(None, values[name]))) == len(columns[name].keys)
        for name in given & {"context", "weights", "scores"}
    )


def _parse(fields: dict[str, Any]) -> AnyEvent | BadEvent:
    try:
        return parse_fields(fields)
    except BadEvent as error:
        return error
