"""A batch's events by agent.

The fold waits on memory more than on anything else. An agent at a time keeps that agent's state in the processor's
cache, and so does decoding its events only as their turn comes, a few at a time.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import decode_lines
from strop_streams.encoded_events import EncodedEvents

_EVENTS_A_PIECE = 128


class Share:
    """One agent's events, or their lines of JSON, with the index of each in its batch."""

    __slots__ = ("indexes", "items")

    def __init__(self) -> None:
        self.indexes: list[int] = []
        self.items: list[Any] = []

    def pieces(self, skipped: int = 0) -> Iterator[tuple[list[int], list[AnyEvent]]]:
        for start in range(skipped, len(self.items), _EVENTS_A_PIECE):
            items = self.items[start : start + _EVENTS_A_PIECE]
            events = decode_lines(b"\n".join(items)) if type(items[0]) is bytes else items
            yield self.indexes[start : start + _EVENTS_A_PIECE], events


Shares = dict[str, Share]


def shares_of(events: Sequence[AnyEvent]) -> Shares:
    shares: defaultdict[str, Share] = defaultdict(Share)
    parts = events.lines() if isinstance(events, EncodedEvents) else [([event.agent for event in events], events)]
    first = 0
    for agents, items in parts:
        for index, (name, item) in enumerate(zip(agents, items, strict=True), first):
            share = shares[name]
            share.indexes.append(index)
            share.items.append(item)
        first += len(items)
    return dict(shares)
