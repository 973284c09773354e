"""Makes checkpoints by replay, so that what is sealed has been checked, and the live fold is not held up."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from tempfile import TemporaryFile
from typing import Any, cast

import cramjam
import msgspec
import pyarrow as pa

from strop_processors.adoption import seal
from strop_processors.agent import Agent
from strop_processors.erasure import Eraser
from strop_processors.snapshot import dump_agent
from strop_schemas.decision import Decision
from strop_schemas.errors import StropError
from strop_schemas.events.erasure import ErasureStarted
from strop_streams.audit.history import StoredHistory
from strop_streams.audit.replay import Audit, Replay, every_agent
from strop_streams.audit.verify import Comparison
from strop_streams.base_store import Store
from strop_streams.batch_rows import BatchRows
from strop_streams.checkpoints.checkpoint import STATE, Checkpoint, PartWriter, checked, rows_in, state_lines
from strop_streams.checkpoints.loading import DECISION_ROWS
from strop_streams.clickhouse.database import Database, Row
from strop_streams.clickhouse.projections import Projections
from strop_streams.log import CHECKPOINT, Batch, Log, Positions, Sealed

# Events about one run, which are as many as runs and share their fate.
RUN_EVENTS = ("run_scored", "run_marked")

# Given a table and a row of it: the row to keep, if any.
RowFilter = Callable[[str, Row], Row | None]

_QUOTING_FIELDS = ("subject", "summary", "task", "run_id", "evidence")


def seal_history(
    store: Store,
    cut: Positions,
    row_filter: RowFilter,
    agents: Collection[str] | None = None,
    additions: Sequence[tuple[str, str, Any]] = (),
    keeps_runs: bool = True,
) -> datetime | None:
    """Trade the events before the cut for checkpoints. Returns when their bytes will be gone, if not yet.

    `additions` are more lines for them, each with its agent and kind. The tables are left as they are.
    Without `keeps_runs`, the runs, scores and marks that the cut takes from the log are dropped unseen.
    """
    log = store.log
    agents = agents if log.seals_by_agent else None
    covers = every_agent if agents is None else set(agents).__contains__
    audit = Audit(StoredHistory(log, cut), store.settings.state_memory_mb, covers)
    with _Sealing(log, audit, row_filter, keeps_runs) as sealing, TemporaryFile() as spool:
        # All parts are made first, since only the replay tells whether any decision is to be rewritten.
        sizes = [
            (it.agent, it.kind, spool.write(cramjam.lz4.compress(it.data))) for it in sealing.parts(cut, additions)
        ]
        spool.seek(0)
        parts = (Sealed(agent, kind, bytes(cramjam.lz4.decompress(spool.read(size)))) for agent, kind, size in sizes)
        return log.seal(parts, cut, agents, sealing.rewrite if sealing.has_erasures else None)


class _Sealing(Replay):
    def __init__(self, log: Log, audit: Audit, row_filter: RowFilter, keeps_runs: bool) -> None:
        super().__init__(audit)
        self._keeps_runs = keeps_runs
        self._log, self._history, self._row_filter = log, cast(StoredHistory, audit.history), row_filter
        self._comparison = Comparison(self._history.decisions, self.checkpoints)
        self._writer, self._projections = PartWriter(), Projections()
        # Rows that may quote erased text wait here, by agent, until every erasure has been met.
        self._reports: defaultdict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        self._events: defaultdict[str, list[Row]] = defaultdict(list)
        self._erasers: defaultdict[str, list[Eraser]] = defaultdict(list)
        self._sealed_seq: dict[str, int] = {}

    def parts(self, cut: Positions, additions: Sequence[tuple[str, str, Any]]) -> Iterator[Sealed]:
        history, writer = self._history, self._writer
        for part in checked((it for it in history.sealed() if self._audit.covers(it.agent)), self.checkpoints):
            for row in rows_in(part) if part.kind not in (CHECKPOINT, STATE) else ():
                self._add(part.agent, part.kind, row)
            yield from writer.take()
        for batch, _ in self._batches():
            self._fold_with_rows(batch)
            yield from writer.take()
        self._take_reports()
        if history.is_cut_off:
            raise StropError(f"nothing was sealed, since the log is damaged: {history.damage[-1].text}")
        for agent, kind, line in additions:
            (self._add if kind == "report_rows" else writer.add)(agent, kind, line)
        checkpoints = {}
        for state in self._partition.agents():
            checkpoints[state.name] = self._checkpoint_of(state)
            yield from writer.take()
        for agent in self._events.keys() - checkpoints.keys():
            self._write_held_rows(agent, 0)
        for agent in writer.agents() | self.checkpoints.keys() | checkpoints.keys():
            checkpoints.setdefault(agent, Checkpoint(agent)).offset = cut.get(self._log.partition_of(agent), 0)
        yield from writer.finish(checkpoints)
        history.require_same_checkpoints()

    @property
    def has_erasures(self) -> bool:
        return any(self._erasers.values())

    def rewrite(self, decision: Decision) -> Decision:
        """Without erased text. Later decisions were made from a state that had none."""
        if decision.seq <= self._sealed_seq.get(decision.agent, 0):
            for eraser in self._erasers.get(decision.agent, ()):
                changes = {name: eraser.json(getattr(decision, name)) for name in _QUOTING_FIELDS}
                decision = decision.model_copy(update=changes)
        return decision

    def insert(self, table: str, rows: pa.Table) -> None:
        """Stands in for the database."""
        if not self._keeps_runs and table == "run_rows":
            return
        if not self._keeps_runs and table == "event_rows":
            rows = rows.filter([it not in RUN_EVENTS for it in rows["type"].to_pylist()])
        if "timestamp" in rows.column_names:
            in_utc = rows["timestamp"].cast(pa.timestamp("us", "UTC"))
            rows = rows.drop_columns("timestamp").append_column("timestamp", in_utc)
        for row in rows.to_pylist(maps_as_pydicts="strict"):
            self._add(row["agent"], table, {name: value for name, value in row.items() if value is not None})

    def _fold_with_rows(self, batch: Batch) -> None:
        rows = BatchRows(batch, lambda: self._projections)
        for decision in self._fold(batch.events, True, rows.add):
            self._comparison.compare(decision, is_due=True)
            self._writer.add(decision.agent, DECISION_ROWS, (decision.seq, rows.logged_at_ms(decision)))
        self._write_projections()

    def _take_reports(self) -> None:
        self._reported_at = self._partition.offset
        for agent in self._partition.take_unreported():
            rows = Projections()
            rows.add_reports(agent.name, agent.place, agent.take_reports())
            rows.write(cast(Database, self))

    def _write_projections(self) -> None:
        rows, self._projections = self._projections, Projections()
        rows.write(cast(Database, self))

    def _add(self, agent: str, kind: str, line: Any) -> None:
        if kind == "report_rows":
            self._reports[agent][line["kind"], line["key"]] = line["body"]
        elif isinstance(line, dict) and (line := self._row_filter(kind, line)) is None:
            return
        elif kind == "event_rows" and line["type"] not in RUN_EVENTS:
            if line["type"] == "erasure_started":
                event = ErasureStarted.model_validate_json(line["body"])
                self._erasers[agent] += [Eraser(event)] if event.phrases else []
                fields = event.model_copy(update={"salt": "", "phrases": [], "lengths": []}).to_fields()
                line["body"] = msgspec.json.encode(fields).decode()
            self._events[agent].append(line)
        else:
            self._writer.add(agent, kind, line)

    def _checkpoint_of(self, agent: Agent) -> Checkpoint:
        name, recorded = agent.name, self._history.decisions
        self._sealed_seq[name] = agent.seq
        self._write_held_rows(name, agent.place)
        for line in state_lines(dump_agent(agent)):
            self._writer.add(name, STATE, line)
        doubt = self._comparison.doubts.get(name)
        return Checkpoint(
            name,
            place=agent.place,
            seq=agent.seq,
            events_hash=agent.events_hash.hex(),
            decisions_hash=seal(list(map(self.rewrite, recorded.of(name, 1, agent.seq)))),
            doubted_seq=doubt.seq if doubt else None,
        )

    def _write_held_rows(self, agent: str, place: int) -> None:
        reports = {name: body for name, body in self._reports.pop(agent, {}).items() if body}
        events = self._events.pop(agent, [])
        for eraser in self._erasers.get(agent, ()):
            reports = {(kind, eraser.text(key)): eraser.json_text(body) for (kind, key), body in reports.items()}
            events = [row | {"body": eraser.json_text(row["body"])} for row in events]
        for (kind, key), body in reports.items():
            self._writer.add(
                agent, "report_rows", {"kind": kind, "agent": agent, "key": key, "place": place, "body": body}
            )
        for row in events:
            self._writer.add(agent, "event_rows", row)
