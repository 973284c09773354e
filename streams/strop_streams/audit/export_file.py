"""An export as a history. It needs no store, no server and no secret."""

import gzip
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from io import BufferedIOBase, BytesIO
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from strop_schemas import limits
from strop_schemas.audit import Finding
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent, StropError
from strop_schemas.events import AnyEvent
from strop_schemas.fields import cause_of
from strop_schemas.json_codec import load_json, parse_fields
from strop_schemas.redaction import as_logged
from strop_schemas.run import Run
from strop_streams.audit.history import History
from strop_streams.export import DECISION_TYPE, EXPORT_VERSION, HEADER_TYPE
from strop_streams.log import Batch, Sealed

_UNREADABLE = (EOFError, gzip.BadGzipFile, zlib.error)

_BLOCK_BYTES = 4 * 2**20
_RUNS = msgspec.json.Decoder(Run)
_DECISION_HINT = f'"{DECISION_TYPE}"'.encode()
_OWN_HINT = f'"{HEADER_TYPE}"'.encode()
_SEALED_HINT = b'"sealed"'
_GZIP_START = b"\x1f\x8b"


class _OwnLine(msgspec.Struct):
    """A line of type `export`."""

    type: Any = None
    version: Any = None
    learned: Any = None
    events: Any = None
    decisions: Any = None
    sealed: str | None = None
    agent: Any = ""
    line: msgspec.Raw = msgspec.Raw()


_OWN_LINES = msgspec.json.Decoder(_OwnLine)


def _own_line(line: bytes) -> _OwnLine | None:
    with suppress(ValueError, RecursionError):
        if _OWN_HINT in line and (own := _OWN_LINES.decode(line)).type == HEADER_TYPE:
            return own
    return None


def is_header(line: bytes) -> bool:
    """Whether a file that starts with this line is an export."""
    own = _own_line(line.removeprefix(BOM_UTF8))
    return own is not None and own.version is not None


def is_export(path: Path) -> bool:
    with suppress(*_UNREADABLE), _open(path) if path.is_file() else BytesIO() as file:
        return is_header(file.readline(limits.TEXT_CHARS))
    return False


def _open(path: Path) -> BufferedIOBase:
    with path.open("rb") as file:
        is_gzipped = file.read(2) == _GZIP_START
    return gzip.open(path) if is_gzipped else path.open("rb")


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
    """Reads the file once for its decisions and counts, wherever they stand, and again for each pass over it."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        if path.exists() and not path.is_file():
            raise StropError(f"{path} is not a regular file, and an export is read more than once")
        self._path = path
        self._decision_lines = 0
        self._has_header = self._has_checkpoints = False
        self._totals: tuple[Any, Any] | None = None
        for first, block in self._blocks():
            lines = block.split(b"\n")
            self.size += len(lines) - lines.count(b"") - sum(map(bytes.isspace, lines))
            if _OWN_HINT in block or _DECISION_HINT in block:
                for number, line in enumerate(lines, first):
                    self.size -= self._read_early(number, line)
        if not (self._has_header or self._decision_lines or self.is_cut_off):
            raise StropError(f"{path} is not an export: make one with `strop export`")
        if not self._has_header and self.size:
            self._damaged(1, "the export's header is missing")
        if self._totals is None:
            self.miscount = "the export's last line is missing, so it was cut short"
        elif self._totals != (self.size, self._decision_lines):
            self.miscount = (
                f"the export was written with {self._totals[0]} events and {self._totals[1]} decisions, "
                f"and now holds {self.size} and {self._decision_lines}, so it was cut or edited"
            )
        self._read_checkpoints()

    def batches(self) -> Iterator[tuple[Batch, bool]]:
        are_learned = True
        for first, block in self._blocks():
            for part in self._parts(first, block):
                if isinstance(part, Batch):
                    yield part, are_learned
                else:
                    are_learned = part.learned is not False

    def sealed(self, kind: str | None = None) -> Iterator[Sealed]:
        hint = _SEALED_HINT if kind is None else f'"{kind}"'.encode()
        for _, block in self._blocks() if self._has_checkpoints else ():
            lines = (_own_line(line) for line in block.split(b"\n") if hint in line) if hint in block else ()
            found = (it for it in lines if it and it.sealed and kind in (None, it.sealed))
            for (agent, part_kind), alike in groupby(found, lambda it: (str(it.agent), str(it.sealed))):
                yield Sealed(agent, part_kind, b"".join(bytes(it.line) + b"\n" for it in alike))

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """Whole lines, with the number of the first."""
        first = 1
        try:
            with _open(self._path) as file:
                while block := file.read(_BLOCK_BYTES):
                    block += file.readline(2 * limits.RAW_EVENT_BYTES)
                    yield first, block.removeprefix(BOM_UTF8) if first == 1 else block
                    first += block.count(b"\n")
        except _UNREADABLE as error:
            self.is_cut_off = True
            self._damaged(first, f"the file is cut off or damaged from about here: {error}")

    def _read_early(self, number: int, line: bytes) -> bool:
        """Takes the line in, and says so, if it is a decision or one of the file's own."""
        if own := _own_line(line):
            self._has_checkpoints |= own.sealed is not None
            if own.events is not None:
                self._totals = own.events, own.decisions
            if own.version is not None:
                self._has_header = True
                if type(own.version) is not int or own.version > EXPORT_VERSION:
                    found = f"{self._path} has export format {own.version!r:.20}"
                    raise StropError(f"{found}, and this Strop reads up to {EXPORT_VERSION}: upgrade")
            return True
        try:
            fields = load_json(line) if _DECISION_HINT in line else None
        except BadEvent:
            return False
        if not isinstance(fields, dict) or fields.get("type") != DECISION_TYPE:
            return False
        self._decision_lines += 1
        try:
            self._record([parse_decision(fields)], f"line {number}")
        except BadEvent as error:
            self._damaged(number, error)
        return True

    def _parts(self, first: int, block: bytes) -> Iterator[Batch | _OwnLine]:
        """Batches of events, and between them the lines that say whether those are learned."""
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
            if own := _own_line(line):
                if own.learned is not None:
                    yield from (Batch(0, events, numbers, (), number), own)
                    events, numbers = [], []
            elif (parsed := self._parse(number, line)) is not None:
                events.append(parsed)
                numbers.append(number)
        yield Batch(0, events, numbers, (), end)

    def _parse(self, number: int, line: bytes) -> AnyEvent | None:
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
            if kind == DECISION_TYPE and _DECISION_HINT in line:
                return None
            with as_logged():
                event = parse_fields(fields)
            if isinstance(event, Run):
                raise BadEvent(f"not a run as Strop writes it: {as_run[:200]}")
        except BadEvent as error:
            self._damaged(number, error)
            return None
        return event

    def _damaged(self, number: int, cause: object) -> None:
        where = f"line {number}"
        self.note(Finding("record", f"{where} is damaged: {cause}", first=where, last=where))
