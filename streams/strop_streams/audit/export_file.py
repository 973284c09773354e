"""An export as a history. It needs no store, no server and no secret."""

import gzip
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from strop_schemas import limits
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent, StropError
from strop_schemas.events import AnyEvent
from strop_schemas.fields import cause_of
from strop_schemas.json_codec import load_json, parse_fields
from strop_schemas.run import Run
from strop_streams.audit.history import Finding, History, Position
from strop_streams.export import DECISION_TYPE, EXPORT_VERSION, HEADER_TYPE
from strop_streams.log import Batch

UNREADABLE = (EOFError, gzip.BadGzipFile, zlib.error)

_BLOCK_BYTES = 4 * 2**20
_RUNS = msgspec.json.Decoder(Run)
_DECISION_HINT = f'"{DECISION_TYPE}"'.encode()


def open_export(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def check_version(header: dict[str, Any], path: Path) -> None:
    if type(version := header["version"]) is not int or version > EXPORT_VERSION:
        raise StropError(f"{path} has export format {version!r}, and this Strop reads up to {EXPORT_VERSION}: upgrade")


def parse_decision(fields: dict[str, Any]) -> Decision:
    """Raises BadEvent."""
    if unknown := fields.keys() - Decision.model_fields.keys() - {"type"}:
        raise BadEvent(f"{min(unknown)[:80]} is not a field of a decision")
    try:
        decision = Decision.model_validate(fields)
    except ValidationError as error:
        raise BadEvent(cause_of(error)) from None
    if decision.timestamp and not decision.timestamp.tzinfo:
        raise BadEvent("timestamp names no zone")
    return decision


class ExportedHistory(History):
    """Reads the file once for its decisions, wherever they stand, and again for each pass over its events."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        if path.exists() and not path.is_file():
            raise StropError(f"{path} is not a regular file, and an export is read more than once")
        self._path = path
        self._decision_lines = 0
        has_header = False
        for first, block in self._blocks():
            self.size = first + block.count(b"\n") - 1
            if first == 1 or _DECISION_HINT in block:
                for number, line in enumerate(block.split(b"\n"), first):
                    if number == 1 or _DECISION_HINT in line:
                        has_header |= self._read_early(number, line)
        self.ledger.finish()
        if not (has_header or self._decision_lines or self.is_cut_off):
            raise StropError(f"{path} is not an export: make one with `strop export`")
        if not has_header and self.size:
            self._damaged(1, "the export's header is missing")

    def batches(self) -> Iterator[tuple[Batch, bool]]:
        are_learned, count, totals = True, 0, None
        for first, block in self._blocks():
            for part in self._parts(first, block):
                if isinstance(part, Batch):
                    count += len(part.events)
                    yield part, are_learned
                elif "learned" in part:
                    are_learned = part["learned"] is not False
                elif "events" in part:
                    totals = part["events"], part.get("decisions")
        if totals is None:
            self.miscount = "the export's last line is missing, so it was cut short"
        elif totals != (count, self._decision_lines):
            self.miscount = (
                f"the export was written with {totals[0]} events and {totals[1]} decisions, "
                f"and now holds {count} and {self._decision_lines}"
            )

    def name(self, position: Position) -> str:
        return f"line {position[1]}"

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Whole lines, with the number of the first."""
        first = 1
        try:
            with open_export(self._path) as file:
                while block := file.read(_BLOCK_BYTES):
                    block += file.readline(2 * limits.RAW_EVENT_BYTES)
                    yield first, block
                    first += block.count(b"\n")
        except UNREADABLE as error:
            self.is_cut_off = True
            self._damaged(first, f"the file cannot be read from about here: {error}")

    def _read_early(self, number: int, line: bytes) -> bool:
        """Takes the line in if it is a decision. True if it is the header."""
        try:
            fields = load_json(line)
            if not isinstance(fields, dict):
                return False
            if fields.get("type") == HEADER_TYPE and "version" in fields:
                check_version(fields, self._path)
                return True
            if fields.get("type") == DECISION_TYPE:
                self._decision_lines += 1
                self._record([parse_decision(fields)], self.name((0, number)))
        except BadEvent as error:
            self._damaged(number, error)
        return False

    def _parts(self, first: int, block: bytes) -> Iterator[Batch | dict[str, Any]]:
        """Batches of events, and between them the export's own lines."""
        end = first + block.count(b"\n")
        try:
            runs = _RUNS.decode_lines(block)
        except (ValueError, RecursionError):
            pass
        else:
            if len(runs) == end - first:
                yield Batch(0, runs, range(first, end), (), end)
                return
        events: list[AnyEvent] = []
        numbers: list[int] = []
        for number, line in enumerate(block.split(b"\n"), first):
            parsed = self._parse(number, line)
            if isinstance(parsed, dict):
                yield from (Batch(0, events, numbers, (), number), parsed)
                events, numbers = [], []
            elif parsed is not None:
                events.append(parsed)
                numbers.append(number)
        yield Batch(0, events, numbers, (), end)

    def _parse(self, number: int, line: bytes) -> AnyEvent | dict[str, Any] | None:
        """Runs are read strictly and not redacted again, since either could hide a change."""
        try:
            return _RUNS.decode(line)
        except (ValueError, RecursionError) as error:
            as_run = str(error)
        try:
            if not line.strip():
                return None
            fields = load_json(line)
            kind = fields.get("type") if isinstance(fields, dict) else None
            if kind == HEADER_TYPE:
                return dict(fields)
            if kind == DECISION_TYPE and _DECISION_HINT in line:
                return None
            if isinstance(event := parse_fields(fields), Run):
                raise BadEvent(f"not a run as Strop writes it: {as_run[:200]}")
        except BadEvent as error:
            self._damaged(number, error)
            return None
        return event

    def _damaged(self, number: int, cause: object) -> None:
        where = self.name((0, number))
        self._note(Finding("record", f"{where} is damaged: {cause}", first=where, last=where))
