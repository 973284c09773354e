"""Keeps the memory of an agent's ids bounded, however many runs it has had."""

from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strop_processors import id_index
from strop_processors.id_index import IdIndex


def spill(ids: IdIndex) -> None:
    """Move the arrays that will not be merged again to temporary files, which the system pages in and out."""
    for level in ids.closed_levels:
        if len(level.keys) >= id_index.LARGEST_MERGE // 2 and not isinstance(level.keys, np.memmap):
            level.keys, level.places = _on_disk(level.keys), _on_disk(level.places)


def _on_disk(values: NDArray[Any]) -> NDArray[Any]:
    with TemporaryFile() as file:
        values.tofile(file)
        return np.memmap(file, values.dtype, "r")
