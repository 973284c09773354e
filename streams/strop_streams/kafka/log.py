"""The logs as Kafka topics."""

import re
import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING

import msgspec

from strop_schemas.avro_codec import Envelope, encode_decision, encode_envelope
from strop_schemas.decision import Decision
from strop_schemas.errors import StropError, Unreachable
from strop_schemas.events import AnyEvent
from strop_streams.kafka import topics
from strop_streams.kafka.admission import FILLER_HEADER, Admission, Framed
from strop_streams.kafka.checkpoints import ALL_PARTS, READER, SMALL_PARTS, CheckpointTopic, Seal
from strop_streams.kafka.decisions import DecisionsTopic
from strop_streams.kafka.keyring import KeyChange
from strop_streams.kafka.segments import UNTIL_FREED, new_segments
from strop_streams.kafka.signing import Signer
from strop_streams.kafka.transport import Outgoing, Record, Transport
from strop_streams.kafka.wire import encode_values, home_partition
from strop_streams.log import (
    SEALED_PART_BYTES,
    Batch,
    OnDamage,
    Positions,
    Sealed,
    history_moved,
    warn_of_no_decision,
)
from strop_streams.settings import Settings

if TYPE_CHECKING:
    from strop_streams.kafka.schema_registry import SchemaRegistry


class KafkaLog:
    """A `Log`. Opening it creates the topics if they are missing."""

    seals_by_agent = False

    def __init__(self, settings: Settings, with_arrow: bool = True) -> None:
        self._settings, self._with_arrow = settings, with_arrow
        self.events_topic = settings.events_topic
        self._signer = Signer(settings.operator_key, settings.events_topic) if settings.operator_key else None
        self.transport = transport = Transport(settings)
        self._decisions = DecisionsTopic(transport, settings.decisions_topic)
        # Stamps must reach the log in the order in which they were signed.
        self._appending = threading.Lock()
        try:
            self.partitions = transport.ask(lambda: topics.ensure_log_topics(transport.admin, settings))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.transport.close()

    # Events

    def append(self, events: Sequence[AnyEvent]) -> Positions:
        with self._appending:
            values = encode_values(events, self._signer, self._with_arrow)
            return self.transport.send(self.events_topic, self._to_homes(events, values))

    def forward(self, records: Sequence[Outgoing | Framed]) -> None:
        plain = [self._registry.unframed(it, self.partitions) if isinstance(it, Framed) else it for it in records]
        self.transport.send(self.events_topic, plain)

    def read(self, start: Positions, end: Positions) -> Iterator[Batch]:
        self.require_first_key()
        if self._settings.original_partitions:
            return self._read_across_growth(end)
        admissions, first = self.admissions_at_beginning(end)
        return self.read_admitted(admissions, {it: max(start.get(it, 0), first[it]) for it in end}, end)

    def read_admitted(self, admissions: Mapping[int, Admission], start: Positions, end: Positions) -> Iterator[Batch]:
        for partition, records, offset in self.records(start, end):
            yield admissions[partition].admit(records, admissions[partition].decode(records), offset)[0]

    def records(self, start: Positions, end: Positions) -> Iterator[tuple[int, list[Record], int]]:
        with self._noticing_a_new_seal(self._seal()):
            yield from self.transport.records(self.events_topic, start, end)

    def starts(self) -> Positions:
        """The offset of each partition's oldest event."""
        return self.transport.starts(self.events_topic, range(self.partitions))

    def ends(self) -> Positions:
        return self.transport.ends(self.events_topic, range(self.partitions))

    def learned(self) -> Positions:
        group, admin = self._settings.topic_prefix, self.transport.admin
        offsets = self.transport.ask(lambda: admin.list_consumer_group_offsets(group))
        return {it.partition: offsets[it].offset for it in offsets if it.topic == self.events_topic}

    def partition_of(self, agent: str) -> int:
        return home_partition(agent, self._settings.original_partitions or self.partitions)

    def admission(self, partition: int, state: bytes = b"") -> Admission:
        first_key, count = self._settings.operator_public_key, self._settings.original_partitions or self.partitions
        redact_from = self._seal().redact_from.get(partition, 0)
        return Admission(self.events_topic, partition, count, first_key and first_key.lower(), redact_from, state)

    def admissions_at_beginning(self, partitions: Iterable[int]) -> tuple[dict[int, Admission], Positions]:
        beginnings = {partition: self.beginning(partition) for partition in partitions}
        admissions = {partition: self.admission(partition, state) for partition, (_, state) in beginnings.items()}
        return admissions, {partition: offset for partition, (offset, _) in beginnings.items()}

    # Operators' keys

    def sign(self, change: KeyChange) -> Envelope:
        if not self._signer:
            raise StropError("only an operator can change the keys: set STROP_OPERATOR_KEY")
        return self._signer.sign(msgspec.json.encode(change).decode())

    def broadcast(self, envelope: Envelope) -> None:
        self.forward([Outgoing(partition, "", encode_envelope(envelope)) for partition in range(self.partitions)])

    # Decisions

    def append_decisions(self, decisions: Sequence[Decision]) -> None:
        self.transport.send(self._decisions.name, self._to_homes(decisions, map(encode_decision, decisions)))

    def read_decisions(
        self, start: Positions, agent: str | None = None, wait: float = 0, on_damage: OnDamage = warn_of_no_decision
    ) -> Iterator[tuple[list[Decision], Positions]]:
        wanted = range(self.partitions) if agent is None else [self.partition_of(agent)]
        watched = {partition: start.get(partition, 0) for partition in wanted}
        if wait and not self.transport.wait_for_records(self._decisions.name, watched, wait):
            return
        if agent is not None:
            yield from self._decisions.read(wanted, start, None, agent, on_damage)
            return
        with self._noticing_a_new_seal(seal := self._seal()):
            yield from self._decisions.read(wanted, start, seal.copies, None, on_damage)

    # Checkpoints

    def pin_redaction(self) -> None:
        """Record, once for the store and before the first fold, from where events get this release's redaction."""
        if not self._checkpoints.current():
            self._checkpoints.commit(self._first_seal())

    def beginning(self, partition: int) -> tuple[int, bytes]:
        with self._noticing_a_new_seal(seal := self._seal()):
            parts = self._checkpoints.read_parts(seal, READER, partition)
            return seal.cut.get(partition, 0), b"".join(part.data for part in parts)

    def read_sealed(
        self, kind: str | None = None, partition: int | None = None, agent: str | None = None
    ) -> Iterator[Sealed]:
        with self._noticing_a_new_seal(seal := self._seal()):
            yield from (it for it in self._checkpoints.read_parts(seal, kind, partition) if agent in (None, it.agent))

    def close_segments(self) -> Positions:
        self.require_writable()
        with new_segments(self.transport, [self.events_topic, self._checkpoints.name]):
            fillers = [Outgoing(partition, "", b"", [(FILLER_HEADER, b"")]) for partition in range(self.partitions)]
            self.transport.send(self._checkpoints.name, [Outgoing(it, "", b"") for it in (ALL_PARTS, SMALL_PARTS)])
            return self.transport.send(self.events_topic, fillers)

    def seal(
        self,
        parts: Iterable[Sealed],
        cut: Positions,
        agents: Collection[str] | None = None,
        rewrite: Callable[[Decision], Decision] | None = None,
    ) -> datetime | None:
        assert agents is None, "records can only be deleted for a whole partition"
        self.require_writable()
        self.pin_redaction()
        checkpoints, old = self._checkpoints, self._seal()
        cut = {it: max(cut.get(it, 0), old.cut.get(it, 0)) for it in range(self.partitions)}
        parts_from = self.transport.ends(checkpoints.name, (ALL_PARTS, SMALL_PARTS))
        seal = Seal(uuid.uuid4().hex, old.id, old.redact_from, cut, parts_from, copies=dict(old.copies))
        placed = ((self.partition_of(part.agent), part) for part in parts)
        checkpoints.write_parts(seal, chain(placed, self._reader_parts(cut)))
        if rewrite:
            with new_segments(self.transport, [self._decisions.name]):
                copies = {it: self._decisions.copy(it, old.copies, rewrite) for it in range(self.partitions)}
            seal.copies |= {partition: span for partition, span in copies.items() if span}
        if not checkpoints.commit(seal):
            raise history_moved()
        self.delete_sealed()
        # Retention cuts in mid-segment, and that segment goes with a later cut.
        return datetime.now(UTC) + UNTIL_FREED + timedelta(milliseconds=0 if rewrite else int(topics.SEGMENT_MS))

    def delete_sealed(self) -> None:
        """Delete the records that the checkpoints have replaced."""
        if (seal := self._seal()).cut:
            self.transport.delete_before(self.events_topic, seal.cut)
            self.transport.delete_before(self._decisions.name, {it: start for it, (start, _) in seal.copies.items()})
            self._checkpoints.delete_older(seal)

    # Checks

    def check_writable(self) -> None:
        """A broker that cannot store an append refuses it, so none is lost unseen."""

    def require_first_key(self) -> None:
        if not re.fullmatch("[0-9a-fA-F]{64}", self._settings.operator_public_key or ""):
            raise StropError("set STROP_OPERATOR_PUBLIC_KEY to the store's first public key: see `strop keys create`")

    def require_writable(self) -> None:
        if self._settings.original_partitions:
            raise StropError("STROP_ORIGINAL_PARTITIONS is only for `strop export`")

    def require_unlimited_retention(self) -> None:
        self.transport.ask(partial(topics.require_unlimited_retention, self.transport.admin, self.topic_names))

    def require_whole_history(self) -> None:
        starts, cut = self.starts(), self._seal().cut
        if any(offset > cut.get(partition, 0) for partition, offset in starts.items()):
            raise topics.history_is_gone(self.events_topic)

    def worker_count(self) -> int:
        group, admin = self._settings.topic_prefix, self.transport.admin
        (response,) = self.transport.ask(lambda: admin.describe_consumer_groups([group]))
        return len(response.to_object()["groups"][0]["members"])

    @property
    def topic_names(self) -> list[str]:
        return [self.events_topic, self._decisions.name, self._checkpoints.name]

    @cached_property
    def _checkpoints(self) -> CheckpointTopic:
        """Opened late, since agents have no right to it."""
        return CheckpointTopic(self.transport, self._settings.checkpoints_topic)

    @cached_property
    def _registry(self) -> "SchemaRegistry":
        from strop_streams.kafka.schema_registry import SchemaRegistry

        return SchemaRegistry(self._settings)

    def _seal(self) -> Seal:
        return self._checkpoints.current() or self._first_seal()

    def _first_seal(self) -> Seal:
        """Decisions hash the events before them, so where there are some, the events so far must read as they did."""
        decided = self.transport.ends(self._decisions.name, range(self.partitions))
        return Seal("first", "", {it: offset for it, offset in self.ends().items() if decided[it]})

    @contextmanager
    def _noticing_a_new_seal(self, seal: Seal) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except StropError:
            if self._seal().id != seal.id:
                raise history_moved() from None
            raise

    def _reader_parts(self, cut: Positions) -> Iterator[tuple[int, Sealed]]:
        admissions, start = self.admissions_at_beginning(cut)
        for partition, records, _ in self.records(start, cut):
            admissions[partition].pass_over(records)
        for partition, admission in admissions.items():
            state = admission.state()
            for at in range(0, len(state), SEALED_PART_BYTES):
                yield partition, Sealed("", READER, state[at : at + SEALED_PART_BYTES])

    def _read_across_growth(self, end: Positions) -> Iterator[Batch]:
        """The events as the original partitions held them, then the runs and scores that landed elsewhere since."""
        (admissions, start), count = self.admissions_at_beginning(end), self._settings.original_partitions
        yield from self.read_admitted(admissions, start, {it: offset for it, offset in end.items() if it < count})
        for partition, records, offset in self.records(start, end):
            yield admissions[partition].admit_misplaced(records, admissions[partition].decode(records), offset)

    def _to_homes(self, items: Sequence[AnyEvent | Decision], values: Iterable[bytes]) -> list[Outgoing]:
        self.require_writable()
        return [
            Outgoing(home_partition(item.agent, self.partitions), item.agent, value)
            for item, value in zip(items, values, strict=True)
        ]
