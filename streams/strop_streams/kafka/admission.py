"""Which of a partition's records reach the fold. It depends on the log alone, so workers and replay agree."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple, cast

import msgspec

from strop_schemas.avro_codec import Envelope
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent, Event
from strop_schemas.events.rejection import Rejection
from strop_schemas.run import Run
from strop_streams.kafka.signing import is_authentic
from strop_streams.kafka.wire import Decoded, Enveloped, home_partition
from strop_streams.log import Batch

ORIGIN_HEADER = "strop-origin"

# aiokafka's record: `offset`, `timestamp`, `value` and `headers` are read.
Record = Any


class Outgoing(NamedTuple):
    partition: int
    agent: str
    value: bytes
    headers: Sequence[tuple[str, bytes]] = ()


class _Memory(msgspec.Struct):
    # The last accepted stamp, by key and agent.
    stamps: dict[str, int] = {}
    # The last offset forwarded from each other partition.
    forwarded: dict[int, int] = {}


class Admission:
    """Verifies operator events, sends events of other partitions' agents home, and drops repeated forwards."""

    def __init__(self, topic: str, partition: int, partitions: int, operator_key: str, state: bytes = b"") -> None:
        self._topic, self._partition, self._partitions = topic, partition, partitions
        self._operator_key = operator_key
        self._memory = msgspec.msgpack.decode(state, type=_Memory) if state else _Memory()

    def state(self) -> bytes:
        return msgspec.msgpack.encode(self._memory)

    def admit(self, records: Sequence[Record], decoded: Sequence[Decoded], end: int) -> tuple[Batch, list[Outgoing]]:
        """The batch to fold, and the records to forward."""
        events: Sequence[AnyEvent]
        strays: list[Outgoing] = []
        if self._are_plain_runs(records, decoded):
            events = cast(Sequence[Run], decoded)
        else:
            verdicts = [self._judge(record, value) for record, value in zip(records, decoded, strict=True)]
            strays = [verdict for verdict in verdicts if type(verdict) is Outgoing]
            kept = [index for index, verdict in enumerate(verdicts) if verdict and type(verdict) is not Outgoing]
            records, events = [records[index] for index in kept], [cast(AnyEvent, verdicts[index]) for index in kept]
        offsets, logged_at_ms = list(map(attrgetter("offset"), records)), list(map(attrgetter("timestamp"), records))
        return Batch(self._partition, events, offsets, _within_table_range(logged_at_ms), end), strays

    def _are_plain_runs(self, records: Sequence[Record], decoded: Sequence[Decoded]) -> bool:
        return (
            set(map(type, decoded)) == {Run}
            and not any(map(attrgetter("headers"), records))
            and all(map(attrgetter("run_id"), decoded))
            and all(self._home(agent) == self._partition for agent in set(map(attrgetter("agent"), decoded)))
        )

    def _home(self, agent: str) -> int:
        return home_partition(agent, self._partitions)

    def _judge(self, record: Record, decoded: Decoded) -> AnyEvent | Outgoing | None:
        event, envelope = decoded if type(decoded) is Enveloped else (decoded, None)
        origin = f"{self._partition}:{record.offset}"
        try:
            if isinstance(event, BadEvent):
                raise event
            assert isinstance(event, Run | Event)
            if (home := self._home(event.agent)) != self._partition:
                return Outgoing(home, event.agent, record.value, [(ORIGIN_HEADER, origin.encode())])
            if record.headers and (first_origin := dict(record.headers).get(ORIGIN_HEADER)):
                if self._is_repeated_forward(first_origin):
                    return None
                origin = first_origin.decode()
            if isinstance(event, Run):
                event.run_id = event.run_id or f"kafka-{origin}"
                return event
            if event.operator_only:
                self._verify(event, envelope)
            return event if event.event_id else event.model_copy(update={"event_id": f"kafka-{origin}"})
        except BadEvent as error:
            rejection = Rejection.of(record.value or b"", error, f"{self._topic} {origin}", f"kafka-{origin}")
            if isinstance(event, Event):
                # So that the operator who sent it can be told.
                return rejection.model_copy(
                    update={"agent": event.agent, "event_id": event.event_id or rejection.event_id}
                )
            return rejection

    def _is_repeated_forward(self, origin: bytes) -> bool:
        partition, _, offset = origin.partition(b":")
        if not (partition.isdigit() and offset.isdigit() and len(origin) < 25 and int(partition) < self._partitions):
            raise BadEvent(f"the header {ORIGIN_HEADER} is not PARTITION:OFFSET")
        if int(offset) <= self._memory.forwarded.get(int(partition), -1):
            return True
        self._memory.forwarded[int(partition)] = min(int(offset), 2**63)
        return False

    def _verify(self, event: Event, envelope: Envelope | None) -> None:
        if not envelope or not envelope.signature or envelope.stamp is None:
            raise BadEvent(f"{event.type} is for operators, and this one is not signed")
        if envelope.public_key != self._operator_key:
            raise BadEvent(f"{event.type} is signed with a key that is not an operator's")
        if not is_authentic(envelope, self._topic):
            raise BadEvent(f"the signature does not match this {event.type}: it was altered")
        signer = f"{envelope.public_key[:16]} {event.agent}"
        if envelope.stamp <= self._memory.stamps.get(signer, 0):
            raise BadEvent(f"this {event.type} is no newer than the key's last event for the agent: it was replayed")
        self._memory.stamps[signer] = envelope.stamp


def _within_table_range(times_ms: list[int]) -> list[int]:
    """A producer sets its records' times, and a wild one must not fail an insert."""
    latest = 10**13
    if not times_ms or (min(times_ms) >= 0 and max(times_ms) <= latest):
        return times_ms
    return [min(max(time_ms, 0), latest) for time_ms in times_ms]
