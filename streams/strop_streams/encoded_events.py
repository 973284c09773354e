"""Events that stay JSON Lines until they are read. So they take a quarter of the memory, and no time to free."""

from collections.abc import Iterator, Sequence
from itertools import chain
from sys import intern
from typing import Any, NamedTuple, Self

from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import agents_in, decode_lines, encode_lines
from strop_streams.event_keys import event_keys


class Segment(NamedTuple):
    text: bytes
    events: int
    # Of each event, where this process has encoded them.
    keys: bytes = b""
    agents: Sequence[str] = ()

    @classmethod
    def of(cls, events: Sequence[AnyEvent]) -> Self:
        agents = [intern(event.agent) for event in events]
        return cls(encode_lines(events), len(events), event_keys(events).tobytes(), agents)

    @classmethod
    def read(cls, text: bytes) -> Self:
        return cls(text, text.count(b"\n", 0, -1) + 1)


class EncodedEvents(Sequence[AnyEvent]):
    """Each read decodes anew, and raises BadEvent for a line that holds no event."""

    def __init__(self, segments: list[Segment]) -> None:
        self.segments = segments

    def __len__(self) -> int:
        return sum(segment.events for segment in self.segments)

    def __iter__(self) -> Iterator[AnyEvent]:
        return chain.from_iterable(decode_lines(segment.text) for segment in self.segments)

    def __getitem__(self, index: Any) -> Any:
        return self if isinstance(index, slice) and range(len(self))[index] == range(len(self)) else list(self)[index]

    def lines(self) -> Iterator[tuple[Sequence[str], list[bytes]]]:
        """For each segment, the agents and their lines."""
        for segment in self.segments:
            lines = segment.text.removesuffix(b"\n").split(b"\n")
            yield segment.agents or agents_in(lines), lines


def encoded(events: Sequence[AnyEvent]) -> EncodedEvents:
    return events if isinstance(events, EncodedEvents) else EncodedEvents([Segment.of(events)] if events else [])


def chained(parts: Sequence[Sequence[AnyEvent]]) -> Sequence[AnyEvent]:
    segments = [part.segments for part in parts if isinstance(part, EncodedEvents)]
    return EncodedEvents(list(chain(*segments))) if len(segments) == len(parts) else list(chain(*parts))
