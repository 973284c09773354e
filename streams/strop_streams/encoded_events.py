"""Events that stay JSON Lines until they are read. So they take a quarter of the memory, and no time to free."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import decode_lines, encode_lines
from strop_streams.event_keys import event_keys

if TYPE_CHECKING:
    from strop_schemas.event_table import EventTable


class Segment(NamedTuple):
    text: bytes
    events: int
    # Of each event, where this process has encoded them.
    keys: bytes = b""
    # Where it has made them ready for the fold too.
    table: "EventTable | None" = None

    @classmethod
    def of(cls, events: Sequence[AnyEvent], table: "EventTable | None" = None) -> Self:
        return cls(encode_lines(events), len(events), event_keys(events).tobytes(), table)

    @classmethod
    def read(cls, text: bytes) -> Self:
        text = text if text.endswith(b"\n") else text + b"\n"
        # Five times as quick as `count`, which looks at one byte at a time.
        return cls(text, len(text) - len(text.replace(b"\n", b"")))

    def decoded(self, for_fold: bool = False) -> list[AnyEvent]:
        if len(events := decode_lines(self.text, for_fold)) != self.events:
            raise BadEvent(f"not one event a line: {self.events:,} lines hold {len(events):,}")
        return events


class EncodedEvents(Sequence[AnyEvent]):
    """Each read decodes anew, and raises BadEvent for a line that holds no event."""

    def __init__(self, segments: list[Segment]) -> None:
        self.segments = segments

    def __len__(self) -> int:
        return sum(segment.events for segment in self.segments)

    def __iter__(self) -> Iterator[AnyEvent]:
        return chain.from_iterable(map(Segment.decoded, self.segments))

    def __getitem__(self, index: Any) -> Any:
        return self if isinstance(index, slice) and range(len(self))[index] == range(len(self)) else list(self)[index]

    def text(self) -> bytes:
        return b"".join([segment.text for segment in self.segments])


def encoded(events: Sequence[AnyEvent]) -> EncodedEvents:
    return events if isinstance(events, EncodedEvents) else EncodedEvents([Segment.of(events)] if events else [])


def chained(parts: Sequence[Sequence[AnyEvent]]) -> Sequence[AnyEvent]:
    segments = [part.segments for part in parts if isinstance(part, EncodedEvents)]
    return EncodedEvents(list(chain(*segments))) if len(segments) == len(parts) else list(chain(*parts))
