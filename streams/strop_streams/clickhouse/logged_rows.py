"""The rows of accepted events: a batch's columns, with which of them the fold accepted and what it found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strop_schemas.columns import Indexes
from strop_streams.log import Batch


def _picked(values: Sequence[int], indexes: Indexes) -> NDArray[np.int64]:
    if isinstance(values, range):
        return values.start + values.step * indexes
    return np.array(list(map(values.__getitem__, indexes.tolist())), np.int64)


class LoggedRows:
    def __init__(self) -> None:
        self.bytes = 0
        self._parts: list[pa.RecordBatch] = []

    def add(
        self,
        batch: Batch,
        indexes: Indexes,
        columns: pa.RecordBatch,
        rows: Indexes,
        places: NDArray[Any],
        **texts: NDArray[Any],
    ) -> None:
        """The batch's events at these indexes were accepted. They have these rows of `columns`."""
        # In the order of the log, which spares ClickHouse a sort.
        indexes = indexes[order := indexes.argsort(kind="stable")]
        added = {
            "log_partition": pa.array(np.full(len(indexes), batch.partition, np.uint16)),
            "log_offset": pa.array(_picked(batch.offsets, indexes).astype(np.uint64)),
            "logged_at": pa.array(_picked(batch.logged_at_ms, indexes), pa.timestamp("ms", "UTC")),
            "place": pa.array(places[order].astype(np.uint64)),
            **{name: pa.array(values, pa.string(), from_pandas=False).take(order) for name, values in texts.items()},
        }
        own = columns if len(rows) == len(columns) else columns.take(rows[order])
        self._parts.append(pa.record_batch([*own.columns, *added.values()], [*own.column_names, *added]))
        self.bytes += self._parts[-1].nbytes

    def table(self) -> pa.Table:
        table = pa.Table.from_batches(self._parts)
        # ClickHouse fills in a missing column more cheaply than it reads an empty one.
        return table.select([name for name in table.column_names if table[name].null_count < len(table)])
