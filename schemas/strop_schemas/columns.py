"""Reads some rows of an Arrow batch as numpy arrays and plain values."""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from strop_schemas.canonical import key_of
from strop_schemas.run_columns import RUNS_A_CHUNK, coded

Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]
Coded = tuple[NDArray[np.object_], NDArray[np.integer]]

# They never repeat, so finding the distinct ones would gain nothing.
_IDS = ("run_id", "event_id")
_NUMBERS = ("score", "duration_ms", "cost_usd", "tokens")
# One object for a text in every batch, which agents then share, and which a dict finds without comparing.
_shared = lru_cache(maxsize=2**14)(lambda text: text)


class WholeColumns(dict[tuple[Any, ...], Any]):
    """By a function, a field and further arguments: what that makes of the field, worked out once for all agents."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.batch = batch

    def __missing__(self, key: tuple[Any, ...]) -> Any:
        make: Callable[..., Any] = key[0]
        self[key] = made = make(self, *key[1:])
        return made


class Columns:
    """Each method gives an entry for each of these rows."""

    __slots__ = ("rows", "whole")

    def __init__(self, whole: WholeColumns, rows: Indexes) -> None:
        self.whole, self.rows = whole, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: slice | Indexes | Mask) -> "Columns":
        return Columns(self.whole, self.rows[chosen])

    @property
    def success(self) -> Mask:
        return self._of(_flags, "success")

    def has(self, field: str) -> Mask:
        """Where the field is not None."""
        return self._of(_are_given, field)

    def has_key(self, field: str, key: str) -> Mask:
        """Where the field is a mapping with that key."""
        return self._of(_have_key, field, key)

    def equals(self, field: str, text: str | None) -> Mask:
        return np.equal(self.keys(field), key_of(text))

    def numbers(self, field: str) -> NDArray[np.float64]:
        """With NaN for None."""
        return self._of(_numbers, field)

    def keys(self, field: str) -> NDArray[np.uint64]:
        """`key_of` each value of a text field."""
        return self._of(_keys, field)

    def values(self, field: str) -> list[Any]:
        """Of a field that holds a number, text or a mapping. Equal mappings are one object: do not change it."""
        if field in _IDS or field in _NUMBERS:
            return self.whole.batch[field].take(self.rows).to_pylist()  # type: ignore[no-any-return]
        distinct, codes = self.whole[_coded, field]
        return distinct.take(codes.take(self.rows)).tolist()  # type: ignore[no-any-return]

    def _of(self, *key: Any) -> NDArray[Any]:
        whole: NDArray[Any] = self.whole[key]
        return whole.take(self.rows)


def _coded(whole: WholeColumns, field: str) -> Coded:
    """Mappings are sorted, since no result may depend on what the running hash does not cover."""
    distinct, codes = coded(column := whole.batch[field])
    if pa.types.is_map(column.type):
        return np.array([it and dict(sorted(it.items())) for it in distinct], object), codes
    return np.array(list(map(_shared, distinct)), object), codes


def _keys(whole: WholeColumns, field: str) -> NDArray[np.uint64]:
    if field in _IDS:
        ids = whole.batch[field].view(pa.binary())
        chunks = (ids[start : start + RUNS_A_CHUNK].to_pylist() for start in range(0, len(ids), RUNS_A_CHUNK))
        return np.fromiter(map(xxh3_64_intdigest, chain.from_iterable(chunks)), np.uint64, len(ids))
    found: Coded = whole[_coded, field]
    distinct, codes = found
    return np.fromiter(map(key_of, distinct), np.uint64, len(distinct)).take(codes)


def _flags(whole: WholeColumns, field: str) -> Mask:
    return np.asarray(whole.batch[field], bool)


def _numbers(whole: WholeColumns, field: str) -> NDArray[np.float64]:
    return np.asarray(whole.batch[field], float)


def _are_given(whole: WholeColumns, field: str) -> Mask:
    return _are_valid(whole.batch[field])


def _have_key(whole: WholeColumns, field: str, key: str) -> Mask:
    maps, wanted = whole.batch[field], pa.scalar(key, pa.string())
    if maps.null_count == len(maps) or not pc.equal(maps.keys, wanted).true_count:
        return np.zeros(len(maps), bool)
    return _are_valid(pc.map_lookup(maps, wanted, "first"))


def _are_valid(column: pa.Array) -> Mask:
    if column.null_count in (0, len(column)):
        return np.full(len(column), not column.null_count)
    return np.asarray(column.is_valid(), bool)
