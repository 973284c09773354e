"""The checkpoints topic, which stands in for the events that retention or an erasure has deleted.

Partition 0 holds the seals: small records, of which the newest valid one is in force. A seal is written after its
parts, and names where in the other partitions they lie, so a crash leaves the old checkpoints or the new.
"""

import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec

from strop_schemas.errors import StropError
from strop_streams.kafka.topics import ensure_topics, history_is_gone
from strop_streams.kafka.transport import Outgoing, Transport
from strop_streams.log import CHECKPOINT, Positions, Sealed

Value = TypeVar("Value")

SEALS, ALL_PARTS, SMALL_PARTS = PARTITIONS = range(3)
# The kind of the parts that hold an `Admission`'s state at the cut.
READER = "strop-reader"
_BYTES_A_SEND = 8 * 2**20


class Seal(msgspec.Struct):
    """The first has no cut and no parts. Each later one counts only if it follows the one then in force."""

    id: str
    previous: str
    # In each partition, the first event that 0.2.1 cannot have folded. Earlier ones keep that release's redaction.
    redact_from: Positions
    cut: Positions = {}
    # In the other partitions of this topic, the offsets before which all is of earlier seals.
    parts_from: Positions = {}
    # For a partition of this topic and one of the events topic, the offsets between which its parts lie.
    spans: dict[tuple[int, int], tuple[int, int]] = {}
    # For a partition of the decisions topic, the offsets between which its rewritten copy lies.
    copies: dict[int, tuple[int, int]] = {}


class _Part(msgspec.Struct, array_like=True):
    seal_id: str
    partition: int
    sealed: Sealed


class CheckpointTopic:
    """Safe to share between threads. Opening it creates the topic if it is missing."""

    def __init__(self, transport: Transport, name: str) -> None:
        self._transport, self.name = transport, name
        (count,) = transport.ask(lambda: ensure_topics(transport.admin, [name], len(PARTITIONS)))
        if count < len(PARTITIONS):
            raise StropError(f"{name} needs {len(PARTITIONS)} partitions, and has {count}")
        self._reading = threading.Lock()
        self._seal: Seal | None = None
        self._seal_offset = self._read_to = 0

    def current(self) -> Seal | None:
        with self._reading:
            end = self._transport.ends(self.name, [SEALS])
            if end[SEALS] != self._read_to:
                start, self._seal = self._transport.starts(self.name, [SEALS]), None
                for _, records, _ in self._transport.records(self.name, start, end):
                    for record in records:
                        seal = self._decode(record.value, Seal)
                        if not self._seal or seal.previous == self._seal.id:
                            self._seal, self._seal_offset = seal, record.offset
                if not self._seal:
                    raise history_is_gone(self.name)
                self._read_to = end[SEALS]
            return self._seal

    def commit(self, seal: Seal) -> bool:
        """False if another process came first."""
        self._transport.send(self.name, [Outgoing(SEALS, "", msgspec.msgpack.encode(seal))])
        return self.current() == seal

    def write_parts(self, seal: Seal, parts: Iterable[tuple[int, Sealed]]) -> None:
        """Each part comes with its partition of the events topic. Notes in the seal where they lie."""
        waiting: list[tuple[int, Outgoing]] = []
        size = 0
        for partition, part in parts:
            value = msgspec.msgpack.encode(_Part(seal.id, partition, part))
            # What a worker reads at every start is written twice, so that it need not pass over states and rows.
            for place in (ALL_PARTS, SMALL_PARTS) if part.kind in (CHECKPOINT, READER) else (ALL_PARTS,):
                waiting.append((partition, Outgoing(place, "", value)))
            if (size := size + len(value)) > _BYTES_A_SEND:
                self._send_parts(seal, waiting)
                waiting, size = [], 0
        self._send_parts(seal, waiting)

    def read_parts(self, seal: Seal, kind: str | None, partition: int | None) -> Iterator[Sealed]:
        place = SMALL_PARTS if kind in (CHECKPOINT, READER) else ALL_PARTS
        spans = [span for (where, of), span in seal.spans.items() if where == place and partition in (None, of)]
        start, end = min((it[0] for it in spans), default=0), max((it[1] for it in spans), default=0)
        for _, records, _ in self._transport.records(self.name, {place: start}, {place: end}):
            for record in records:
                if not record.value:
                    continue
                part = self._decode(record.value, _Part)
                is_of_kind = part.sealed.kind == kind if kind else part.sealed.kind != READER
                if part.seal_id == seal.id and partition in (None, part.partition) and is_of_kind:
                    yield part.sealed

    def delete_older(self, seal: Seal) -> None:
        self._transport.delete_before(self.name, seal.parts_from | {SEALS: self._seal_offset})

    def _send_parts(self, seal: Seal, parts: list[tuple[int, Outgoing]]) -> None:
        starts = self._transport.ends(self.name, PARTITIONS)
        ends = self._transport.send(self.name, [record for _, record in parts])
        for place, partition in {(record.partition, partition) for partition, record in parts}:
            start, _ = seal.spans.get((place, partition), (starts[place], 0))
            seal.spans[place, partition] = start, ends[place]

    def _decode(self, value: bytes | None, kind: type[Value]) -> Value:
        try:
            return msgspec.msgpack.decode(value or b"", type=kind)
        except msgspec.DecodeError as error:
            raise StropError(f"{self.name} holds a record that Strop did not write: {error}") from None
