"""Events that are no runs, as Arrow columns. There may be a score for every run."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strop_schemas.json_codec import encode_lines
from strop_schemas.run_columns import RUN_COLUMNS, column_of
from strop_schemas.score import Score

OTHER_COLUMNS = pa.schema(
    {
        "type": pa.string(),
        "event_id": pa.string(),
        "event_time": RUN_COLUMNS.field("timestamp").type,
        # The whole event as JSON.
        "body": pa.string(),
        "score_name": pa.string(),
        "late_score": pa.float64(),
    }
)


def other_columns(others: Sequence[Any], is_other: NDArray[np.bool_]) -> pa.RecordBatch:
    """With a row for each entry of the mask, which is empty where that is False."""
    if not others:
        return _empty_rows(len(is_other))
    arrays = [
        pa.array([it.type for it in others], pa.string(), from_pandas=False),
        pa.array([it.event_id for it in others], pa.string(), from_pandas=False),
        column_of("timestamp", [it.timestamp for it in others]),
        pa.array(encode_lines(others).split(b"\n")[:-1], pa.binary(), from_pandas=False).view(pa.string()),
        pa.array([it.name if type(it) is Score else None for it in others], pa.string(), from_pandas=False),
        column_of("score", [it.score if type(it) is Score else None for it in others]),
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=OTHER_COLUMNS).take(
        pa.array(is_other.cumsum() - 1, mask=~is_other)
    )


@lru_cache(maxsize=64)
def _empty_rows(count: int) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(count, it.type) for it in OTHER_COLUMNS], schema=OTHER_COLUMNS)
