"""A batch's events by agent.

An agent at a time keeps that agent's state in the processor's cache, and so does making its events only as their turn
comes, a few at a time.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import decode_lines
from strop_streams.encoded_events import EncodedEvents

if TYPE_CHECKING:
    from strop_schemas.run_columns import RunColumns

_EVENTS_A_PIECE = 4_096

# Gives a range of a batch's events, as they stand when put in order of agent.
_Reader = Callable[[slice], list[AnyEvent]]


class Share(NamedTuple):
    """One agent's events: the index of each in its batch, and where the first stands for the reader."""

    indexes: Sequence[int]
    first: int
    read: _Reader

    def pieces(self, skipped: int = 0) -> Iterator[tuple[Sequence[int], list[AnyEvent]]]:
        for start in range(skipped, len(self.indexes), _EVENTS_A_PIECE):
            indexes = self.indexes[start : start + _EVENTS_A_PIECE]
            yield indexes, self.read(slice(self.first + start, self.first + start + len(indexes)))


Shares = dict[str, Share]


def shares_of(events: Sequence[AnyEvent], columns: "RunColumns | None" = None) -> Shares:
    """Give the events' columns if they are at hand."""
    if not isinstance(events, EncodedEvents):
        return _shared_out(map(attrgetter("agent"), events), partial(_list_reader, events))
    return _shared_out(columns.agents() if columns else events.agents(), partial(_line_reader, events.text()))


def _shared_out(agents: Iterable[str], reader: Callable[[NDArray[np.int64]], _Reader]) -> Shares:
    by_agent: defaultdict[str, array[int]] = defaultdict(partial(array, "q"))
    for index, name in enumerate(agents):
        by_agent[name].append(index)
    read, shares, first = reader(np.frombuffer(b"".join(by_agent.values()), np.int64)), {}, 0
    for name, indexes in by_agent.items():
        shares[name] = Share(indexes, first, read)
        first += len(indexes)
    return shares


def _list_reader(events: Sequence[AnyEvent], order: NDArray[np.int64]) -> _Reader:
    return list(map(list(events).__getitem__, order.tolist())).__getitem__


def _line_reader(text: bytes, order: NDArray[np.int64]) -> _Reader:
    """A line is cut out as it is needed. Splitting them all at once would take them through the cache twice more."""
    bounds = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
    starts, ends = bounds[order], bounds[order + 1]

    def read(part: slice) -> list[AnyEvent]:
        spans = zip(starts[part].tolist(), ends[part].tolist(), strict=True)
        return decode_lines(b"".join([text[start:end] for start, end in spans]), for_fold=True)

    return read
