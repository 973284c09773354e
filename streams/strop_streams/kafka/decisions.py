"""The decisions topic. An erasure appends a partition's rewritten copy, and deletes what lies before that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from strop_schemas.avro_codec import decode_decision, encode_decision
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent, Unreachable
from strop_streams.kafka.topics import history_is_gone
from strop_streams.kafka.transport import Outgoing, Record, Transport
from strop_streams.log import OnDamage, Positions

COPY_HEADER = "strop-copy"
_COPY_ATTEMPTS = 20

# For each partition, the offsets between which the copy in force lies.
Copies = Mapping[int, tuple[int, int]]


def _is_copy(record: Record) -> bool:
    return bool(record.headers) and COPY_HEADER in dict(record.headers)


class DecisionsTopic:
    def __init__(self, transport: Transport, name: str) -> None:
        self._transport, self.name = transport, name

    def read(
        self, partitions: Sequence[int], start: Positions, copies: Copies | None, agent: str | None, on_damage: OnDamage
    ) -> Iterator[tuple[list[Decision], Positions]]:
        """Agents may not read the seal that names the `copies`. Without them, a copy's decisions come as repeats."""
        positions, key = dict(start), agent and agent.encode()
        for partition, records, offset in self._records(start, self._transport.ends(self.name, partitions), copies):
            decisions = []
            for record in records:
                try:
                    if agent is None or record.key == key:
                        decisions.append(decode_decision(record.value or b""))
                except BadEvent as error:
                    on_damage(f"{self.name} {partition}:{record.offset}", error)
            positions[partition] = offset
            yield decisions, dict(positions)

    def copy(self, partition: int, copies: Copies, rewrite: Callable[[Decision], Decision]) -> tuple[int, int] | None:
        """Append all of the partition's decisions again, rewritten, and return where. None if no decision changes."""
        rewritten: dict[bytes, str] = {}
        start, has_changed = {partition: 0}, False
        for _ in range(_COPY_ATTEMPTS):
            end = self._transport.ends(self.name, [partition])
            for _, records, _ in self._records(start, end, copies):
                for record in records:
                    with suppress(BadEvent):
                        new = rewrite(old := decode_decision(record.value or b""))
                        rewritten[encode_decision(new)], has_changed = new.agent, has_changed or new != old
            if not has_changed:
                return None
            headers = [(COPY_HEADER, b"")]
            copy = [Outgoing(partition, agent, value, headers) for value, agent in rewritten.items()]
            after = self._transport.send(self.name, copy)[partition]
            # Readers drop a decision that comes after a later one, so no worker's may lie before or within the copy.
            if after == end[partition] + len(copy):
                return end[partition], after
            start = end
        raise Unreachable(f"workers keep writing to {self.name} while its decisions are being rewritten: try again")

    def _records(
        self, start: Positions, end: Positions, copies: Copies | None
    ) -> Iterator[tuple[int, list[Record], int]]:
        start = {it: max(start.get(it, 0), (copies or {}).get(it, (0, 0))[0]) for it in end}
        if not (end := {partition: offset for partition, offset in end.items() if start[partition] < offset}):
            return
        oldest = self._transport.starts(self.name, end)
        if moved := {partition: offset for partition, offset in oldest.items() if offset > start[partition]}:
            firsts = self._transport.records_at(self.name, {it: moved[it] for it in moved if moved[it] < end[it]})
            if firsts.keys() != moved.keys() or not all(map(_is_copy, firsts.values())):
                raise history_is_gone(self.name)
        for partition, records, offset in self._transport.records(self.name, start | moved, end):
            if copies is not None:
                in_force = range(*copies.get(partition, (0, 0)))
                records = [record for record in records if record.offset in in_force or not _is_copy(record)]
            yield partition, records, offset
