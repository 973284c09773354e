"""The two permanent records, events and decisions, as SQLite and Kafka both offer them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from strop_schemas.decision import Decision
from strop_schemas.events import AnyEvent
from strop_streams.encoded_events import chained

# For each partition, the offset after the last record meant. A missing partition counts as 0.
Positions = dict[int, int]
# With many agents, fetching each one's state is most of the work. Joining this many batches does it less often.
CROWDED_BATCHES = 12
# Told where a record lies that is no decision, and what is wrong with it.
OnDamage = Callable[[str, object], None]


def backlog(learned: Positions, goal: Positions) -> int:
    return sum(max(0, offset - learned.get(partition, 0)) for partition, offset in goal.items())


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


class Log(Protocol):
    """Safe to share between threads. A call raises StropError if it fails, and may then be repeated."""

    def append(self, events: Sequence[AnyEvent]) -> Positions:
        """Returns once the events are durable. The caller vouches for any operator events among them."""

    def read(self, start: Positions, end: Positions) -> Iterator[Batch]:
        """Each agent's events come in order."""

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

    def close(self) -> None: ...
