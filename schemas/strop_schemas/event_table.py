"""Events as the fold reads them: columns and canonical bytes, with no object for a run until one is asked for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from strop_schemas.canonical import Canonical
from strop_schemas.columns import Columns, Indexes, Mask, WholeColumns
from strop_schemas.events import AnyEvent
from strop_schemas.events.corrections import RunScored
from strop_schemas.json_codec import decode_lines
from strop_schemas.other_columns import other_columns
from strop_schemas.run import Run
from strop_schemas.run_columns import RUNS_A_CHUNK, coded, run_columns
from strop_schemas.score import Score

RUN, SCORE, OTHER = range(3)
_KINDS: dict[type, int] = {Run: RUN, Score: SCORE}


@dataclass(eq=False)
class EventTable:
    """A batch in the order of the log."""

    # For each event: RUN, SCORE or OTHER, and its canonical bytes if it is a run or a score.
    kinds: NDArray[np.uint8]
    canonical: pa.LargeBinaryArray
    # A row for each run, and a row for each event that is no run.
    runs: pa.RecordBatch
    others: pa.RecordBatch
    # The few events that are neither runs nor scores.
    objects: list[Any]

    @classmethod
    def of(cls, events: Iterable[AnyEvent], columns: pa.RecordBatch | None = None) -> Self:
        """A few at a time, so that each step finds them in the processor's cache. Runs may bring their columns."""
        if columns is not None:
            return cls._of_chunk(list(events), columns)
        rest, parts = iter(events), []
        while chunk := list(islice(rest, RUNS_A_CHUNK)):
            parts.append(cls._of_chunk(chunk, None))
        return cls.joined(parts)

    @classmethod
    def _of_chunk(cls, events: list[Any], columns: pa.RecordBatch | None) -> Self:
        kinds, runs, objects = np.zeros(len(events), np.uint8), events, []
        if others := [it for it in events if type(it) is not Run]:
            if [it for it in others if type(it) is not Score or it.timestamp]:
                events, others = list(map(_for_fold, events)), list(map(_for_fold, others))
                objects = [it for it in others if type(it) is not Score]
            kinds = np.frombuffer(bytes([_KINDS.get(type(it), OTHER) for it in events]), np.uint8)
            runs = [it for it in events if type(it) is Run]
        data, bounds = Canonical.of(events)
        buffers = [None, pa.py_buffer(np.fromiter(bounds, np.int64)), pa.py_buffer(data)]
        canonical = pa.Array.from_buffers(pa.large_binary(), len(events), buffers)
        return cls(kinds, canonical, run_columns(runs) if columns is None else columns, other_columns(others), objects)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) <= 1:
            return parts[0] if parts else cls._of_chunk([], None)
        return cls(
            np.concatenate([it.kinds for it in parts]),
            pa.concat_arrays([it.canonical for it in parts]),
            pa.concat_batches([it.runs for it in parts]),
            pa.concat_batches([it.others for it in parts]),
            [event for it in parts for event in it.objects],
        )

    def __len__(self) -> int:
        return len(self.kinds)

    @cached_property
    def rows(self) -> Indexes:
        """Each event's row in `runs` or in `others`."""
        runs_so_far = (is_run := self.kinds == RUN).cumsum()
        rows: Indexes = np.where(is_run, runs_so_far - 1, np.arange(len(self)) - runs_so_far)
        return rows

    @cached_property
    def columns(self) -> tuple[WholeColumns, WholeColumns]:
        return WholeColumns(self.runs), WholeColumns(self.others)

    def by_agent(self) -> dict[str, "Selection"]:
        names, codes = coded(pa.concat_arrays([self.runs["agent"], self.others["agent"]]))
        if len(self.others):
            codes = codes[self.rows + len(self.runs) * (self.kinds != RUN)]
        # numpy sorts small integers by radix.
        order = codes.astype(np.min_scalar_type(len(names))).argsort(kind="stable")
        ends = np.bincount(codes).cumsum().tolist()
        return {it: Selection(self, order[start:end]) for it, start, end in zip(names, [0, *ends], ends, strict=False)}

    def other(self, index: int) -> Any:
        """An event that is no run. A score comes as a `Score`."""
        if self.kinds[index] == OTHER:
            return self._objects_by_index[index]
        return _for_fold(decode_lines(self.others["body"][self.rows[index]].as_py().encode(), for_fold=True)[0])

    @cached_property
    def _objects_by_index(self) -> dict[int, Any]:
        return dict(zip((self.kinds == OTHER).nonzero()[0].tolist(), self.objects, strict=True))


class Selection:
    """Some of a table's events, in order."""

    __slots__ = ("_canonical", "indexes", "kinds", "table")

    def __init__(self, table: EventTable, indexes: Indexes) -> None:
        self.table, self.indexes, self.kinds = table, indexes, table.kinds.take(indexes)
        self._canonical: Canonical | None = None

    @classmethod
    def of(cls, events: Iterable[AnyEvent]) -> Self:
        return cls(table := EventTable.of(events), np.arange(len(table)))

    def __len__(self) -> int:
        return len(self.indexes)

    def __getitem__(self, chosen: slice | Indexes | Mask) -> "Selection":
        part = Selection(self.table, self.indexes[chosen])
        if self._canonical and isinstance(chosen, slice):
            part._canonical = self._canonical.between(*chosen.indices(len(self))[:2])
        return part

    @classmethod
    def gathered(cls, parts: Sequence[Self]) -> Iterator["Selection"]:
        """The same, with their canonical bytes fetched in one step, which for many short ones is far quicker."""
        whole, start = cls(parts[0].table, np.concatenate([it.indexes for it in parts])), 0
        whole._canonical = whole.canonical
        for part in parts:
            yield whole[start : (start := start + len(part))]

    def runs(self) -> Columns:
        """With the fields of `Run`."""
        return Columns(self.table.columns[0], self.table.rows.take(self.indexes[self.kinds == RUN]))

    def others(self) -> Columns:
        """With the fields of `OTHER_COLUMNS`."""
        return Columns(self.table.columns[1], self.table.rows.take(self.indexes[self.kinds != RUN]))

    @property
    def canonical(self) -> Canonical:
        if self._canonical is None:
            _, bounds, data = pc.call_function("array_take", [self.table.canonical, pa.array(self.indexes)]).buffers()
            self._canonical = Canonical(memoryview(data), memoryview(bounds).cast("q")[: len(self) + 1])
        return self._canonical

    def event(self, row: int) -> Any:
        """Decoded each time. A run holds just what the running hash covers."""
        return self.canonical.run(row) if self.kinds[row] == RUN else self.table.other(int(self.indexes[row]))


def _for_fold(event: Any) -> Any:
    """A snapshot and Avro keep the instant and lose the zone, so learners never see one."""
    event = event.to_score() if isinstance(event, RunScored) else event
    if type(event) is Score and event.timestamp and event.timestamp.tzinfo is not UTC:
        return replace(event, timestamp=event.timestamp.astimezone(UTC))
    return event
