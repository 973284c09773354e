"""What reading an export into a store takes, besides appending its events."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Self

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from strop_processors import versions
from strop_schemas.decision import Decision
from strop_schemas.errors import StropError
from strop_streams.audit.export_file import ExportedHistory, is_export
from strop_streams.audit.history import StoredHistory
from strop_streams.audit.replay import Audit
from strop_streams.audit.verify import verify
from strop_streams.base_store import Store
from strop_streams.checkpoints.checkpoint import PartWriter, checkpoints_in, require_whole, rows_in
from strop_streams.checkpoints.loading import RESTORED_PARTITION, load_rows
from strop_streams.log import CHECKPOINT, Log, Sealed
from strop_streams.recorded import newer_rules

_DECISIONS_AN_APPEND = 1_000


class Restore:
    """Call `prepare`, append the export's events, wait until they are learned, and call `check`."""

    def __init__(self, path: Path) -> None:
        """Raises StropError if the export is cut, damaged or of a later release."""
        self.history = history = ExportedHistory(path)
        self._path = path
        if history.damage or history.miscount:
            problem = history.damage[0].text if history.damage else history.miscount
            raise StropError(f"{problem}; nothing was stored. Without its first line, the file is read as plain events")
        if (newest := max(history.decisions.rules_versions, default=0)) > versions.RULES_VERSION:
            raise newer_rules(newest)
        self._older = history.decisions.of_older_rules()

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """None if the file is no export."""
        return cls(path) if is_export(path) else None

    def prepare(self, store: Store) -> None:
        self.copy_into(store.log)
        if self.history.checkpoints and store.settings.kafka:
            # No worker would, before its partition's first event.
            with store.database() as database:
                load_rows(store.log, database, checkpoints_in(store.log.read_sealed(CHECKPOINT)))

    def copy_into(self, log: Log) -> None:
        """Copy what events cannot make again: checkpoints, and the decisions before them or of older rules.

        A fold reads those when it meets a partition's first event, so they must be there before any.
        """
        checkpoints = self.history.checkpoints
        if not (checkpoints or self._older):
            return
        stored = StoredHistory(log)
        missing = (decision for decision in self._underivable() if not stored.decisions.holds(decision))
        has_events = any(log.ends().values())
        lacks_checkpoints = _identities(stored) != _identities(self.history) and bool(checkpoints)
        if has_events and (lacks_checkpoints or next(missing, None)):
            what = "checkpoints" if checkpoints else "decisions of older rules"
            raise StropError(f"{self._path} holds {what}, which only a store with no events can take")
        if lacks_checkpoints:
            require_whole(self.history.sealed(), checkpoints)
        while decisions := list(islice(missing, _DECISIONS_AN_APPEND)):
            log.append_decisions(decisions)
        if lacks_checkpoints:
            log.seal(self._moved_parts(), log.ends())

    def check(self, store: Store) -> None:
        """Raises StropError unless the store now holds every decision of the export, and they follow from its log."""
        stored, exported = StoredHistory(store.log), self.history.decisions
        lacking = (it for agent in exported.last_seq for it in exported.of(agent) if not stored.decisions.holds(it))
        problem = None
        if decision := next(lacking, None):
            problem = f"decision {decision.seq} of agent {decision.agent!r} ({decision.kind}) came out differently"
        elif self._older:
            verdict, _ = verify(Audit(stored, store.settings.state_memory_mb, self._older.__contains__))
            problem = verdict.findings[0].text if verdict.findings else None
        if problem:
            raise StropError(
                f"the events of {self._path} are stored, but do not give its decisions: {problem}. Either the store "
                "had other events of that agent, or the export does not pass `strop replay --verify`"
            )

    def _underivable(self) -> Iterator[Decision]:
        decisions, checkpoints = self.history.decisions, self.history.checkpoints
        for agent in decisions.last_seq:
            older = self._older[agent][-1].seq if agent in self._older else 0
            yield from decisions.of(agent, 1, max(older, checkpoints[agent].seq if agent in checkpoints else 0))

    def _moved_parts(self) -> Iterator[Sealed]:
        """Rows are keyed by their position in the log, so they get positions that no event of this one will have."""
        writer, counts = PartWriter(), Counter[str]()
        for part in self.history.sealed():
            for row in rows_in(part) if part.kind != CHECKPOINT else ():
                if isinstance(row, dict) and "log_offset" in row:
                    counts[part.agent] += 1
                    offset = (xxh3_64_intdigest(part.agent.encode()) >> 1) + counts[part.agent]
                    row |= {"log_partition": RESTORED_PARTITION, "log_offset": offset}
                writer.add(part.agent, part.kind, row)
            yield from writer.take()
        yield from writer.finish({agent: replace(it, offset=0) for agent, it in self.history.checkpoints.items()})


def _identities(history: ExportedHistory | StoredHistory) -> dict[str, tuple[str, str]]:
    return {agent: (it.events_hash, it.decisions_hash) for agent, it in history.checkpoints.items()}
