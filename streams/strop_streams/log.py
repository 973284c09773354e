"""The two permanent records, events and decisions, as SQLite and Kafka both offer them."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

from strop_schemas.decision import Decision
from strop_schemas.errors import Unreachable
from strop_schemas.events import AnyEvent
from strop_streams.encoded_events import chained

# For each partition, the offset after the last record meant. A missing partition counts as 0.
Positions = dict[int, int]
# Told where a record lies that is no decision, and what is wrong with it.
OnDamage = Callable[[str, object], None]
# The kind of the small part that describes a checkpoint.
CHECKPOINT = "checkpoint"
# The kind that lists the `event_keys` of erased events, one a line.
ERASED_KEYS = "erased_keys"
SEALED_PART_BYTES = 2**20


def backlog(learned: Positions, goal: Positions) -> int:
    return sum(max(0, offset - learned.get(partition, 0)) for partition, offset in goal.items())


def history_moved() -> Unreachable:
    return Unreachable("retention or an erasure changed the log while it was being read: try again")


def warn_of_no_decision(where: str, cause: object) -> None:
    logging.getLogger(__name__).warning("skipped %s, which is not a decision: %s", where, cause)


@dataclass
class Batch:
    """Consecutive events of one partition, checked and redacted. What was not acceptable is a `Rejection`."""

    partition: int
    events: Sequence[AnyEvent]
    offsets: Sequence[int]
    logged_at_ms: Sequence[int]
    end: int


def joined(batches: Sequence[Batch]) -> Batch:
    """Consecutive batches of one partition as one."""
    if len(batches) == 1:
        return batches[0]
    return Batch(
        batches[0].partition,
        chained([batch.events for batch in batches]),
        [offset for batch in batches for offset in batch.offsets],
        [time_ms for batch in batches for time_ms in batch.logged_at_ms],
        batches[-1].end,
    )


class Sealed(NamedTuple):
    """One part of an agent's checkpoint, of about SEALED_PART_BYTES at most. A log need not know what it means."""

    agent: str
    kind: str
    data: bytes


class Log(Protocol):
    """Safe to share between threads. A call raises StropError if it fails, and may then be repeated."""

    def append(self, events: Sequence[AnyEvent]) -> Positions:
        """Returns once the events are durable. The caller vouches for any operator events among them."""

    def read(self, start: Positions, end: Positions) -> Iterator[Batch]:
        """Each agent's events come in order. Those that a checkpoint covers are left out."""

    def ends(self) -> Positions: ...

    def learned(self) -> Positions:
        """How far events are folded and queryable. It shows lag; the snapshot says where work resumes."""

    def append_decisions(self, decisions: Sequence[Decision]) -> None:
        """Returns once they are durable."""

    def read_decisions(
        self, start: Positions, agent: str | None = None, wait: float = 0, on_damage: OnDamage = warn_of_no_decision
    ) -> Iterator[tuple[list[Decision], Positions]]:
        """The decisions logged so far, or one agent's, with where to read on from. After a crash some may stand twice.

        If nothing lies past `start`, waits up to `wait` seconds for it. What is no decision is skipped with a warning.
        """

    def check_writable(self) -> None:
        """Raises Unreachable if an append would fail or be lost. Cheap enough to call every second."""

    def close_segments(self) -> Positions:
        """The ends, made into a cut before which `seal` can free every byte."""

    def partition_of(self, agent: str) -> int: ...

    def beginning(self, partition: int) -> tuple[int, bytes]:
        """The offset before which checkpoints cover every event, and the state of the log's reader there."""

    def read_sealed(
        self, kind: str | None = None, partition: int | None = None, agent: str | None = None
    ) -> Iterator[Sealed]:
        """The checkpoints' parts in the order given to `seal`: all, or one kind's, partition's or agent's."""

    @property
    def seals_by_agent(self) -> bool:
        """Whether `seal` can take some agents' events out and leave the others'."""

    def seal(
        self,
        parts: Iterable[Sealed],
        cut: Positions,
        agents: Collection[str] | None = None,
        rewrite: Callable[[Decision], Decision] | None = None,
    ) -> datetime | None:
        """Replace the checkpoints of these agents (None: of all), and drop their events before the cut.

        With `rewrite`, each of their recorded decisions gives way to what it returns. A crash leaves the old
        checkpoints or the new. Returns when the dropped bytes will have left the disk, unless they have already.
        """

    def close(self) -> None: ...
