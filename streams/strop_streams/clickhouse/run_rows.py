"""The rows of accepted runs: a batch's columns, with which of its runs the fold accepted and what it found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strop_schemas.event_table import Indexes
from strop_streams.log import Batch

_BYTES_BESIDE_A_RUN = 50


def _joined(parts: list[Sequence[int]]) -> NDArray[np.int64]:
    return np.concatenate(
        [np.arange(it.start, it.stop, it.step) if isinstance(it, range) else np.array(it, np.int64) for it in parts]
    )


class RunRows:
    def __init__(self) -> None:
        self.bytes = 0
        # For each batch: its columns, its partition, how many of its runs were accepted, and its events' positions.
        self._columns: list[pa.RecordBatch] = []
        self._partitions: list[int] = []
        self._accepted: list[int] = []
        self._offsets: list[Sequence[int]] = []
        self._logged_at_ms: list[Sequence[int]] = []
        # The indexes, places, pattern ids and causes of the accepted runs.
        self._found: list[tuple[NDArray[Any], ...]] = []

    def add(self, batch: Batch, columns: pa.RecordBatch, indexes: Indexes, *found: NDArray[Any]) -> None:
        """The runs at these indexes of the batch were accepted, with these places, pattern ids and causes."""
        if not self._columns or columns is not self._columns[-1]:
            self._columns.append(columns)
            self._partitions.append(batch.partition)
            self._accepted.append(0)
            self._offsets.append(batch.offsets)
            self._logged_at_ms.append(batch.logged_at_ms)
            self.bytes += columns.nbytes + _BYTES_BESIDE_A_RUN * len(columns)
        self._accepted[-1] += len(indexes)
        self._found.append((indexes, *found))

    def table(self) -> pa.Table:
        """Each batch's rows in order, which spares ClickHouse a sort."""
        sizes = np.array([len(columns) for columns in self._columns])
        indexes, places, pattern_ids, causes = map(np.concatenate, zip(*self._found, strict=True))
        rows = indexes + np.repeat(sizes.cumsum() - sizes, self._accepted)
        order = rows.argsort(kind="stable")
        columns, rows = pa.Table.from_batches(self._columns), rows[order]
        table = (
            (columns if len(rows) == len(columns) else columns.take(rows))
            .append_column("log_partition", pa.array(np.repeat(np.array(self._partitions, np.uint16), sizes)[rows]))
            .append_column("log_offset", pa.array(_joined(self._offsets)[rows].astype(np.uint64)))
            .append_column("logged_at", pa.array(_joined(self._logged_at_ms)[rows], pa.timestamp("ms", "UTC")))
            .append_column("place", pa.array(places[order].astype(np.uint64)))
            .append_column("pattern_id", pa.array(pattern_ids, pa.string(), from_pandas=False).take(order))
            .append_column("cause", pa.array(causes, pa.string(), from_pandas=False).take(order))
        )
        # ClickHouse fills in a missing column more cheaply than it reads an empty one.
        return table.select([name for name in table.column_names if table[name].null_count < len(table)])
