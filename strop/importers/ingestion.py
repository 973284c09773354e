"""Reads files into a store, and keeps count of what became of them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from strop.app.ingests import get_ingest_results, get_time
from strop.connections.base import Connection
from strop.importers.exports import checked_export, starts_an_export
from strop.importers.folders import Found
from strop.importers.formats import read_events
from strop.importers.input_file import (
    BATCH_ROWS,
    CHUNK_BYTES,
    InputFile,
    OtherKindOfFile,
    Unreadable,
    name_of,
    open_input,
)
from strop.importers.options import ReadOptions
from strop_schemas.errors import StropError
from strop_schemas.events import AnyEvent, Event
from strop_schemas.events.rejection import Rejection
from strop_schemas.redaction import as_logged
from strop_schemas.run import Run
from strop_schemas.score import Score

if TYPE_CHECKING:
    from strop_streams.audit.restoring import Restore

SAMPLE_EVENTS = 10
KEPT_REJECTIONS = 100
_AGENTS_CHECKED = 200
_CHUNKS_AN_APPEND = 4


@dataclass
class FileReport:
    name: str
    read: int = 0
    rejected: int = 0
    columns: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Why the file, or the rest of it, could not be read.
    error: str | None = None


@dataclass
class IngestReport:
    """`read` is the sum of `new`, `duplicates`, `rejected` and `carried_over`, except in a dry run."""

    read: int = 0
    new: int = 0
    duplicates: int = 0
    rejected: int = 0
    # What was rejected in the store that an export came from.
    carried_over: int = 0
    rejections: list[dict[str, str]] = field(default_factory=list)
    decisions: dict[str, int] = field(default_factory=dict)
    files: list[FileReport] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    sample: list[Any] = field(default_factory=list)

    def reject(self, origin: str, cause: str) -> None:
        self.rejected += 1
        if len(self.rejections) < KEPT_REJECTIONS:
            self.rejections.append({"origin": origin, "cause": cause})


def _uncommon(events: Sequence[Any]) -> list[Event]:
    """All but runs, and scores that needed no converting."""
    return [event for event in events if type(event) is not Run and type(event) is not Score]


class Ingestion(ExitStack):
    """A context manager. Without a connection it is a dry run."""

    def __init__(self, connection: Connection | None, options: ReadOptions) -> None:
        super().__init__()
        self._sink = connection.events() if connection else None
        # None through a server.
        self._store, self._options = connection.store if connection else None, options
        # What is read but not yet logged: the events, the uncommon ones among them, and how much that is.
        self._waiting: list[Sequence[AnyEvent]] = []
        self._waiting_others: list[Event] = []
        self._waiting_events = self._waiting_bytes = 0
        self._chunks = _CHUNKS_AN_APPEND if self._store else 1
        # Operator events, which the fold may yet refuse: the file of each, and whether that is an export.
        self._steering: dict[str, tuple[FileReport, bool]] = {}
        self._new_steering: set[str] = set()
        self._steered: set[str] = set()
        self._started_ms = connection.call(get_time) if connection else 0
        self.report = IngestReport()
        self.restores: list[tuple[Restore, FileReport]] = []

    def read(self, found: Found, on_read: Callable[[int], None]) -> None:
        """A file that cannot be read stops no other. What was read of it before the fault stays."""
        report = FileReport(name_of(found.path))
        try:
            with open_input(found.path, self._options.encoding, on_read) as file:
                if starts_an_export(file):
                    self._read_export(found.path, file, report)
                else:
                    self._read_file(file, report)
        except Unreadable as error:
            if isinstance(error, OtherKindOfFile) and not found.was_named:
                self.report.passed_over.append(report.name)
                return
            report.error = str(error)
        if not (report.read or report.error or report.notes):
            report.notes.append("It holds no runs.")
        self.report.files.append(report)

    def _read_file(self, file: InputFile, report: FileReport) -> None:
        file.chunks = map(self._count_bytes, file.chunks)
        try:
            for events in read_events(file, self._options):
                self._add(events, file, report)
        finally:
            report.columns, report.notes = file.columns, sorted(file.notes)
            report.notes += [f"The test runner may have failed: {it}." for it in file.runner_failures]

    def _read_export(self, path: Path, file: InputFile, report: FileReport) -> None:
        if self._sink and not self._store:
            raise Unreadable("an export cannot go through a server: run `strop restore` beside the store")
        restore, path = checked_export(path, file, self)
        if self._store and self._options.operator:
            restore.prepare(self._store)
            self.restores.append((restore, report))
        self.flush()
        with open_input(path) as whole, as_logged() if self._options.operator else nullcontext():
            whole.name, whole.is_export = file.name, True
            self._read_file(whole, report)
            self.flush()

    def _count_bytes(self, chunk: bytes) -> bytes:
        self._waiting_bytes += len(chunk)
        return chunk

    def _add(self, events: list[AnyEvent], file: InputFile, report: FileReport) -> None:
        report.read += len(events)
        self.report.read += len(events)
        for event in (others := _uncommon(events)):
            if not isinstance(event, Rejection):
                if event.operator_only:
                    self._steering[event.event_id] = report, file.is_export
                    if not file.is_export and len(self._steered) < _AGENTS_CHECKED:
                        self._steered.add(event.agent)
            elif event.event_id in file.carried_over:
                self.report.carried_over += 1
            else:
                report.rejected += 1
                self.report.reject(event.origin, event.cause)
        file.carried_over.clear()
        if self._sink is None:
            accepted = [event for event in events if not isinstance(event, Rejection)]
            self.report.sample += accepted[: SAMPLE_EVENTS - len(self.report.sample)]
            return
        self._waiting.append(self._sink.pack(events))
        self._waiting_others += others
        self._waiting_events += len(events)
        # Freed now, their memory is still in the processor's cache when the reader makes the next ones.
        events.clear()
        # Many are logged together, since each append waits for the disk and the fold is quicker in long batches.
        if self._waiting_bytes >= self._chunks * CHUNK_BYTES or self._waiting_events >= self._chunks * BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        if self._sink and self._waiting_events:
            events, others = self._joined(self._waiting), self._waiting_others
            self._waiting, self._waiting_others, self._waiting_events, self._waiting_bytes = [], [], 0, 0
            added = self._sink.append_new(events)
            if len(added) < len(events):
                others = _uncommon(added)
            self._new_steering.update(event.event_id for event in others if event.operator_only)
            self.report.new += len(added) - sum(isinstance(event, Rejection) for event in others)
        if self._sink:
            report = self.report
            report.duplicates = report.read - report.new - report.rejected - report.carried_over

    def _joined(self, parts: list[Sequence[AnyEvent]]) -> Sequence[AnyEvent]:
        if self._store is None:
            return list(chain(*parts))
        from strop_streams.encoded_events import chained

        return chained(parts)

    def count_results(self, connection: Connection) -> None:
        """Call once the events are learned. What an export's own store refused is history, and no new finding."""
        for restore, report in self.restores:
            assert self._store
            try:
                restore.check(self._store)
            except StropError as error:
                report.error = str(error)
        ids, steered = list(self._steering), list(self._steered)
        results = connection.call(get_ingest_results, since_ms=self._started_ms, event_ids=ids, steered=steered)
        if self.report.new:
            self.report.decisions = results.decisions
        for event_id, cause in results.refusals.items():
            file, was_exported = self._steering[event_id]
            if event_id in self._new_steering:
                self.report.new -= 1
            else:
                self.report.duplicates -= 1
            if was_exported:
                self.report.carried_over += 1
            else:
                file.rejected += 1
                self.report.reject(file.name, cause)
