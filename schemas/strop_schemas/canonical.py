"""The bytes of an event that the running hash covers: the same whichever way it was spelled, sent or stored."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import msgspec
from xxhash import xxh3_64_intdigest

from strop_schemas.events import Event
from strop_schemas.run import Run
from strop_schemas.score import Score

# MessagePack writes a time as an instant, so its zone's spelling does not matter. Mappings are sorted by key.
_ENCODER = msgspec.msgpack.Encoder(order="deterministic")
canonical_run = _ENCODER.encode
from_canonical = msgspec.msgpack.Decoder(Run).decode


class Canonical(NamedTuple):
    """Several events end to end. `bounds` holds where each starts, and where the last ends."""

    data: bytes | bytearray | memoryview
    bounds: Sequence[int]

    @classmethod
    def of(cls, events: Iterable[Any]) -> Self:
        """Of runs, and of scores timed in UTC. Any other event only keeps its place."""
        data, encode = bytearray(), _ENCODER.encode_into
        ends = [encode(it if type(it) is Run else _fields_of(it), data, -1) or len(data) for it in events]
        return cls(data, [0, *ends])

    def between(self, start: int, stop: int) -> "Canonical":
        return Canonical(self.data, self.bounds[start : stop + 1])

    def run(self, row: int) -> Run:
        return from_canonical(self.data[self.bounds[row] : self.bounds[row + 1]])


def key_of(text: str | None) -> int:
    """A name as 64 bits, and None as 0."""
    return 0 if text is None else xxh3_64_intdigest(text.encode())


def canonical_event(event: Event) -> bytes:
    """Without the id, which depends on the file that the event came in."""
    fields = event.to_fields()
    fields.pop("event_id", None)
    return canonical_run(fields)


class _ScoreFields(msgspec.Struct, omit_defaults=True, gc=False):
    """In the order of their names."""

    agent: str = ""
    by: str | None = None
    name: str | None = None
    note: str | None = None
    run_id: str = ""
    score: float | None = None
    timestamp: str | None = None
    type: str = ""


def _fields_of(it: Any) -> _ScoreFields | None:
    """Encoded, they are what `canonical_event` gives for a score's `RunScored`."""
    if type(it) is not Score:
        return None
    timestamp = it.timestamp.isoformat().replace("+00:00", "Z") if it.timestamp else None
    return _ScoreFields(it.agent, it.by, it.name, it.note, it.run_id, it.score, timestamp, it.type)
