"""Events that are no runs, as Arrow columns. There may be a score for every run."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from strop_schemas.json_codec import encode_lines
from strop_schemas.run_columns import RUN_COLUMNS, column_of
from strop_schemas.score import Score

OTHER_COLUMNS = pa.schema(
    {
        **dict.fromkeys(("agent", "type", "event_id"), pa.string()),
        "timestamp": RUN_COLUMNS.field("timestamp").type,
        # The whole event as JSON.
        "body": pa.string(),
        # Of a score.
        **dict.fromkeys(("run_id", "name"), pa.string()),
        "score": pa.float64(),
    }
)
_NO_ROWS = pa.RecordBatch.from_arrays([pa.nulls(0, it.type) for it in OTHER_COLUMNS], schema=OTHER_COLUMNS)
_NO_SCORE = Score("", "", 0.0)


def other_columns(events: Sequence[Any]) -> pa.RecordBatch:
    if not events:
        return _NO_ROWS
    scores = [it if type(it) is Score else _NO_SCORE for it in events]
    arrays = [
        _texts([it.agent for it in events]),
        _texts([it.type for it in events]),
        _texts([it.event_id for it in events]),
        column_of("timestamp", [it.timestamp for it in events]),
        pa.array(encode_lines(events).split(b"\n")[:-1], pa.binary(), from_pandas=False).view(pa.string()),
        _texts([it.run_id for it in scores]),
        _texts([it.name for it in scores]),
        column_of("score", [it.score for it in scores]),
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=OTHER_COLUMNS)


def _texts(values: Sequence[str | None]) -> pa.Array:
    return pa.array(values, pa.string(), from_pandas=False)
