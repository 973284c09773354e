"""The rows of accepted runs.

A whole batch becomes columns at once, in the order of the log. The fold then adds only which of its runs were accepted,
and what it found. Converting runs between turns of the fold costs more, since each evicts the other from the
processor's cache.
"""

from array import array
from collections.abc import Sequence
from itertools import chain, groupby

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from strop_processors.learner import Findings
from strop_schemas.avro_runs import DecodedRuns
from strop_schemas.events import AnyEvent
from strop_schemas.run_columns import joined_columns, run_columns
from strop_streams.encoded_events import EncodedEvents
from strop_streams.log import Batch
from strop_streams.shares import Indexes

_BYTES_BESIDE_A_RUN = 50


def columns_of(events: Sequence[AnyEvent]) -> pa.RecordBatch:
    if isinstance(events, DecodedRuns):
        return events.columns
    if not isinstance(events, EncodedEvents):
        return run_columns(events)
    parts = []
    for is_converted, segments in groupby(events.segments, lambda segment: segment.columns is not None):
        if is_converted:
            parts += [segment.columns for segment in segments]
        else:
            parts.append(run_columns(chain.from_iterable(segment.decoded(for_fold=True) for segment in segments)))
    return joined_columns(parts)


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
        # For each accepted run.
        self._indexes, self._places = array("q"), array("Q")
        self._pattern_ids: list[str | None] = []
        self._causes: list[str | None] = []

    def add(self, batch: Batch, columns: pa.RecordBatch, indexes: Indexes, findings: Sequence[Findings]) -> None:
        """The runs at these indexes of the batch were accepted. `columns` has a row for each of its events."""
        if not self._columns or columns is not self._columns[-1]:
            self._columns.append(columns)
            self._partitions.append(batch.partition)
            self._accepted.append(0)
            self._offsets.append(batch.offsets)
            self._logged_at_ms.append(batch.logged_at_ms)
            self.bytes += columns.nbytes + _BYTES_BESIDE_A_RUN * len(columns)
        self._accepted[-1] += len(indexes)
        self._indexes.frombytes(indexes.tobytes())
        self._places.fromlist([found.place for found in findings])
        self._pattern_ids += [found.pattern_id for found in findings]
        self._causes += [found.cause for found in findings]

    def table(self) -> pa.Table:
        """Each batch's rows in order, which spares ClickHouse a sort."""
        sizes = np.array([len(columns) for columns in self._columns])
        rows = np.asarray(self._indexes) + np.repeat(sizes.cumsum() - sizes, self._accepted)
        order = rows.argsort(kind="stable")
        columns, rows = pa.Table.from_batches(self._columns), rows[order]
        table = (
            (columns if len(rows) == len(columns) else columns.take(rows))
            .append_column("log_partition", pa.array(np.repeat(np.array(self._partitions, np.uint16), sizes)[rows]))
            .append_column("log_offset", pa.array(_joined(self._offsets)[rows].astype(np.uint64)))
            .append_column("logged_at", pa.array(_joined(self._logged_at_ms)[rows], pa.timestamp("ms", "UTC")))
            .append_column("place", pa.array(np.asarray(self._places)[order]))
            .append_column("pattern_id", pa.array(self._pattern_ids, pa.string(), from_pandas=False).take(order))
            .append_column("cause", pa.array(self._causes, pa.string(), from_pandas=False).take(order))
        )
        # ClickHouse fills in a missing column more cheaply than it reads an empty one.
        return table.select([name for name in table.column_names if table[name].null_count < len(table)])
