"""Events that stay JSON Lines until they are read."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import agents_in, decode_lines


class Segment(NamedTuple):
    """What `encode_lines` wrote, with each line's agent if that is known."""

    text: bytes
    events: int
    agents: Sequence[str] | None = None

    @classmethod
    def of(cls, text: bytes) -> Self:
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
        for text, _, agents in self.segments:
            lines = text.removesuffix(b"\n").split(b"\n")
            yield agents or agents_in(lines), lines


def chained(parts: Sequence[Sequence[AnyEvent]]) -> Sequence[AnyEvent]:
    encoded = [part.segments for part in parts if isinstance(part, EncodedEvents)]
    return EncodedEvents(list(chain(*encoded))) if len(encoded) == len(parts) else list(chain(*parts))
