"""What an audit reads: the checkpoints, events and recorded decisions of a store or of an export."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator

from strop_schemas.audit import Finding
from strop_schemas.decision import Decision
from strop_schemas.errors import StropError, Unreachable
from strop_streams.checkpoints.checkpoint import Checkpoint, DamagedCheckpoint, checkpoints_in
from strop_streams.export import split_at
from strop_streams.log import CHECKPOINT, Batch, Log, Positions, Sealed, history_moved
from strop_streams.recorded import RecordedDecisions

MOST_FINDINGS = 50


class History(ABC):
    """Reads only. Damage does not raise: it collects in `damage`."""

    def __init__(self) -> None:
        self.decisions = RecordedDecisions()
        self.checkpoints: dict[str, Checkpoint] = {}
        self.damage: list[Finding] = []
        self.is_cut_off = False
        # Why an export does not hold as many lines as it says.
        self.miscount: str | None = None
        # About how many events there are.
        self.size = 0

    @abstractmethod
    def batches(self) -> Iterator[tuple[Batch, bool]]:
        """The same events on every call, each batch with whether its decisions should be on record by now."""

    @abstractmethod
    def sealed(self, kind: str | None = None) -> Iterator[Sealed]:
        """The parts of the checkpoints."""

    def cut_off(self, cause: StropError) -> None:
        """Nothing can be folded any further."""
        self.is_cut_off = True
        self.note(cause)

    def note(self, problem: Finding | StropError) -> None:
        if isinstance(problem, DamagedCheckpoint):
            problem = Finding("checkpoint", str(problem), problem.agent)
        finding = problem if isinstance(problem, Finding) else Finding("record", str(problem))
        if len(self.damage) < MOST_FINDINGS and finding not in self.damage:
            self.damage.append(finding)

    def _read_checkpoints(self) -> None:
        try:
            self.checkpoints = checkpoints_in(self.sealed(CHECKPOINT))
        except Unreachable:
            raise
        except StropError as error:
            self.cut_off(error)

    def _record(self, decisions: Iterable[Decision], where: str | None = None) -> None:
        for it in self.decisions.add(decisions):
            problem = "is recorded twice with different content" if it.seq > 0 else "has no valid seq"
            text = f"{where + ': ' if where else ''}decision {it.seq} of agent {it.agent!r} {problem}"
            self.note(Finding("decision", text, it.agent, it.seq, it.decision_id, where, where))


class StoredHistory(History):
    """A store as it is now, while others go on writing to it. A `cut` or `partitions` limit its events."""

    def __init__(self, log: Log, cut: Positions | None = None, partitions: Collection[int] | None = None) -> None:
        super().__init__()
        self._log, self._is_cut = log, cut is not None
        self._read_checkpoints()
        # In this order, the decisions cover every learned event, and the events cover every decision.
        self.learned = log.learned() if cut is None else cut
        for decisions, _ in log.read_decisions({}, on_damage=self._not_a_decision):
            self._record(decisions)
        ends = log.ends() if cut is None else cut
        self._ends = {number: end for number, end in ends.items() if partitions is None or number in partitions}
        self.size = sum(max(0, end - log.beginning(partition)[0]) for partition, end in self._ends.items())

    def batches(self) -> Iterator[tuple[Batch, bool]]:
        try:
            batches = split_at(self._log.read({}, self._ends), self.learned)
            yield from ((batch, is_learned) for batch, is_learned in batches if is_learned or not self._is_cut)
            self.require_same_checkpoints()
        except Unreachable:
            raise
        except StropError as error:
            self.cut_off(error)

    def sealed(self, kind: str | None = None) -> Iterator[Sealed]:
        return self._log.read_sealed(kind)

    def require_same_checkpoints(self) -> None:
        if checkpoints_in(self.sealed(CHECKPOINT)) != self.checkpoints:
            raise history_moved()

    def _not_a_decision(self, where: str, cause: object) -> None:
        self.note(Finding("record", f"{where} is not a decision: {cause}", first=where, last=where))
