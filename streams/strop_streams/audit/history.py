"""What an audit reads: the events and the recorded decisions, of a store or of an export."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from strop_schemas.decision import Decision
from strop_schemas.errors import StropError, Unreachable
from strop_streams.export import split_at
from strop_streams.ledger import Ledger
from strop_streams.log import Batch, Log

# A partition and an offset; in an export, 0 and a line.
Position = tuple[int, int]

MOST_FINDINGS = 50


@dataclass
class Finding:
    """Something that does not hold. `first` and `last` bracket it in the log, as far as the evidence allows."""

    about: Literal["record", "event", "decision"]
    text: str
    agent: str | None = None
    seq: int | None = None
    decision_id: str | None = None
    first: str | None = None
    last: str | None = None


class History(ABC):
    """Reads only. Damage does not raise: it collects in `damage`, and in `miscount` if it has no place."""

    def __init__(self) -> None:
        self.ledger = Ledger()
        self.damage: list[Finding] = []
        self.miscount: str | None = None
        self.is_cut_off = False
        # About how many events there are.
        self.size = 0

    @abstractmethod
    def batches(self) -> Iterator[tuple[Batch, bool]]:
        """The same events on every call, each batch with whether its decisions should be on record by now."""

    @abstractmethod
    def name(self, position: Position) -> str:
        """The position in words."""

    def cut_off(self, cause: object) -> None:
        """The events cannot be read any further."""
        self.is_cut_off = True
        self._note(Finding("record", str(cause)))

    def _record(self, decisions: Iterable[Decision], where: str | None = None) -> None:
        for it in self.ledger.add(decisions):
            problem = "is recorded twice with different content" if it.seq > 0 else "has no valid seq"
            text = f"{where + ': ' if where else ''}decision {it.seq} of agent {it.agent!r} {problem}"
            self._note(Finding("decision", text, it.agent, it.seq, it.decision_id, where, where))

    def _note(self, finding: Finding) -> None:
        if len(self.damage) < MOST_FINDINGS and finding not in self.damage:
            self.damage.append(finding)


class StoredHistory(History):
    """A store as it is now, while others go on writing to it."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self._log = log
        # In this order, the decisions cover every learned event, and the events cover every decision.
        self._learned = log.learned()
        for decisions, _ in log.read_decisions({}, on_damage=self._not_a_decision):
            self._record(decisions)
        self.ledger.finish()
        self._ends = log.ends()
        self.size = sum(self._ends.values())

    def batches(self) -> Iterator[tuple[Batch, bool]]:
        try:
            yield from split_at(self._log.read({}, self._ends), self._learned)
        except Unreachable:
            raise
        except StropError as error:
            self.cut_off(error)

    def name(self, position: Position) -> str:
        partition, offset = position
        return f"offset {offset}" if len(self._ends) == 1 else f"partition {partition}, offset {offset}"

    def _not_a_decision(self, where: str, cause: object) -> None:
        self._note(Finding("record", f"{where} is not a decision: {cause}", first=where, last=where))
