"""Which of a partition's records reach the fold. It depends on the log alone, so workers and replay agree."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple, cast

import msgspec

from strop_schemas import limits
from strop_schemas.avro_codec import MARKER, RUN_SCHEMAS
from strop_schemas.errors import BadEvent, StropError
from strop_schemas.events import AnyEvent, Event
from strop_schemas.events.rejection import Rejection
from strop_schemas.redaction import as_logged
from strop_schemas.run import Run
from strop_streams.kafka.keyring import KeyChange, Keyring
from strop_streams.kafka.topics import partitions_changed
from strop_streams.kafka.transport import Outgoing, Record
from strop_streams.kafka.wire import Decoded, Enveloped, decode_values, home_partition
from strop_streams.log import Batch

ORIGIN_HEADER = "strop-origin"
# On an empty record that is only there to start a new segment.
FILLER_HEADER = "strop-filler"
# Confluent's serializers put the schema's id here, or before the value. Its first byte says how long it is.
SCHEMA_HEADER = "__value_schema_id"
SCHEMA_ID_BYTES = {0: 5, 1: 17}


class Framed(NamedTuple):
    """A record in Confluent's framing, to be forwarded as a plain one."""

    origin: str
    schema_id: bytes
    payload: bytes


class Landmark(NamedTuple):
    """Tells a record from another that took its offset."""

    log_offset: int
    time_ms: int


def landmark_of(record: Record) -> Landmark:
    return Landmark(record.offset, *_within_table_range([record.timestamp]))


class _State(msgspec.Struct):
    partitions: int
    keyring: Keyring
    # The last offset forwarded from each other partition.
    forwarded: dict[int, int] = {}
    last: Landmark | None = None


class Admission:
    """Verifies operator events, sends events of other partitions' agents home, and drops repeated forwards."""

    def __init__(
        self,
        topic: str,
        partition: int,
        partitions: int,
        first_key: str | None,
        redact_from: int = 0,
        state: bytes = b"",
    ) -> None:
        """`state` is what `state()` gave at the offset to go on from. Raises StropError if it contradicts the rest."""
        self._topic, self._partition, self._partitions = topic, partition, partitions
        self.redact_from = redact_from
        # Whether a record has come that an erasure wrote to start a new segment. The caller resets it.
        self.has_met_filler = False
        fresh = _State(partitions, Keyring.starting_with(first_key))
        self._state = msgspec.msgpack.decode(state, type=_State) if state else fresh
        self.keyring = self._state.keyring
        if self._state.partitions != partitions:
            raise partitions_changed(topic, self._state.partitions, partitions)
        if first_key and first_key != (began_with := next(iter(self.keyring.keys), "")):
            raise StropError(f"STROP_OPERATOR_PUBLIC_KEY must stay the key that this store began with, {began_with}")

    def state(self) -> bytes:
        return msgspec.msgpack.encode(self._state)

    @property
    def last(self) -> Landmark | None:
        return self._state.last

    def decode(self, records: Sequence[Record]) -> Sequence[Decoded]:
        """Records that 0.2.1 may have folded keep its redaction, since decisions hold their hash."""
        values, old = [it.value for it in records], bisect_left(records, self.redact_from, key=attrgetter("offset"))
        if not old:
            return decode_values(values)
        with as_logged():
            decoded = decode_values(values[:old])
        return [*decoded, *decode_values(values[old:])] if old < len(values) else decoded

    def pass_over(self, records: Sequence[Record]) -> None:
        """Reach the state after these records, which only forwards and envelopes change."""
        runs = tuple(RUN_SCHEMAS)

        def is_envelope(value: bytes) -> bool:
            return value.startswith(MARKER) and not value.startswith(runs)

        records = [it for it in records if it.headers or is_envelope(it.value or b"")]
        for record, value in zip(records, self.decode(records), strict=True):
            self._judge(record, value)

    def admit(
        self, records: Sequence[Record], decoded: Sequence[Decoded], end: int
    ) -> tuple[Batch, list[Outgoing | Framed]]:
        """The batch to fold, and the records to forward."""
        events: Sequence[AnyEvent]
        misplaced: list[Outgoing | Framed] = []
        if records:
            self._state.last = landmark_of(records[-1])
        if self._are_plain_runs(records, decoded):
            events = cast(Sequence[Run], decoded)
        else:
            verdicts = [self._judge(record, value) for record, value in zip(records, decoded, strict=True)]
            misplaced = [verdict for verdict in verdicts if isinstance(verdict, Outgoing | Framed)]
            kept = [index for index, verdict in enumerate(verdicts) if isinstance(verdict, Run | Event)]
            records, events = [records[index] for index in kept], [cast(AnyEvent, verdicts[index]) for index in kept]
        offsets, logged_at_ms = list(map(attrgetter("offset"), records)), list(map(attrgetter("timestamp"), records))
        return Batch(self._partition, events, offsets, _within_table_range(logged_at_ms), end), misplaced

    def admit_misplaced(self, records: Sequence[Record], decoded: Sequence[Decoded], end: int) -> Batch:
        """The runs and scores that `admit` would forward, with the ids that their home would give them."""
        events: list[AnyEvent] = []
        for record, value in zip(records, decoded, strict=True):
            event = value.event if type(value) is Enveloped else value
            is_report = isinstance(event, Run) or (isinstance(event, Event) and not event.operator_only)
            if is_report and isinstance(event, Run | Event) and self._home(event.agent) != self._partition:
                events.append(_with_id(event, f"{self._partition}:{record.offset}"))
        return Batch(self._partition, events, [0] * len(events), [0] * len(events), end)

    def _are_plain_runs(self, records: Sequence[Record], decoded: Sequence[Decoded]) -> bool:
        return (
            set(map(type, decoded)) == {Run}
            and not any(ORIGIN_HEADER in dict(it) for it in filter(None, map(attrgetter("headers"), records)))
            and all(map(attrgetter("run_id"), decoded))
            and all(self._home(agent) == self._partition for agent in set(map(attrgetter("agent"), decoded)))
        )

    def _home(self, agent: str) -> int:
        return home_partition(agent, self._partitions)

    def _judge(self, record: Record, decoded: Decoded) -> AnyEvent | Outgoing | Framed | None:
        event, envelope = decoded if type(decoded) is Enveloped else (decoded, None)
        origin = f"{self._partition}:{record.offset}"
        try:
            if isinstance(event, BadEvent):
                if not record.value and FILLER_HEADER in dict(record.headers or ()):
                    self.has_met_filler = True
                    return None
                if record.offset >= self.redact_from and (framed := _framed(record, origin)):
                    return framed
                raise event
            if isinstance(event, KeyChange):
                self.keyring.change(event, envelope, self._topic)
                return None
            assert isinstance(event, Run | Event)
            if (home := self._home(event.agent)) != self._partition:
                return Outgoing(home, event.agent, record.value, [(ORIGIN_HEADER, origin.encode())])
            if record.headers and (first_origin := dict(record.headers).get(ORIGIN_HEADER)):
                # A topic that lost records gives their offsets to others, so the fold judges a run by its own id.
                has_id = isinstance(event, Run) and event.run_id and record.offset >= self.redact_from
                if self._is_repeated_forward(first_origin) and not has_id:
                    return None
                origin = first_origin.decode()
            if isinstance(event, Event) and event.operator_only:
                self.keyring.verify(event.type, event.agent, envelope, self._topic)
            return _with_id(event, origin)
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
        if int(offset) <= self._state.forwarded.get(int(partition), -1):
            return True
        self._state.forwarded[int(partition)] = min(int(offset), 2**63)
        return False


def _framed(record: Record, origin: str) -> Framed | None:
    value = record.value or b""
    if schema_id := dict(record.headers or ()).get(SCHEMA_HEADER):
        return Framed(origin, schema_id, value)
    length = SCHEMA_ID_BYTES.get(value[0], 0) if value else 0
    return Framed(origin, value[:length], value[length:]) if 0 < length < len(value) <= limits.RECORD_BYTES else None


def _with_id(event: AnyEvent, origin: str) -> AnyEvent:
    if isinstance(event, Run):
        event.run_id = event.run_id or f"kafka-{origin}"
        return event
    return event if event.event_id else event.model_copy(update={"event_id": f"kafka-{origin}"})


def _within_table_range(times_ms: list[int]) -> list[int]:
    """A producer sets its records' times, and a wild one must not fail an insert."""
    latest = 10**13
    if not times_ms or (min(times_ms) >= 0 and max(times_ms) <= latest):
        return times_ms
    return [min(max(time_ms, 0), latest) for time_ms in times_ms]
