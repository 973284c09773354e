"""JSON values as events: Strop's own, a user's rows, an export, or OpenTelemetry's traces."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from strop.importers.columns import Columns
from strop.importers.fields import composed
from strop.importers.input_file import BATCH_ROWS, ENCODING_ADVICE, InputFile, Unreadable
from strop.importers.json_values import Values
from strop.importers.options import ReadOptions
from strop.importers.rows import Content, Rows, fill_in
from strop_schemas import limits
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import (
    StrictRuns,
    encode_lines,
    load_json,
    parse_clean_events,
    parse_clean_runs,
    parse_fields,
)
from strop_schemas.run import Run

# On a whole batch this is several times quicker than `in`.
_ESCAPE = re.compile(rb"\\u")
# Few enough to stay in the processor's cache.
_RUNS_AT_ONCE = 400


def read_json(batches: Iterable[Values], file: InputFile, options: ReadOptions) -> Iterator[list[AnyEvent]]:
    batches = (batch for batch in batches if any(map(bytes.strip, batch[1])))
    for first in batches:
        read = _read_traces if _holds_traces(next(filter(bytes.strip, first[1]))) else _Events.read
        yield from read(chain([first], batches), file, options)


def _may_hold_accents(raw: bytes) -> bool:
    return not raw.isascii() or bool(_ESCAPE.search(raw))


def _are_composed(runs: Sequence[AnyEvent | None]) -> bool:
    return unicodedata.is_normalized("NFC", encode_lines(list(filter(None, runs))).decode())


class _Events:
    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file, self._options, self._rows = file, options, Rows(file, options)
        self._is_type_mapped = "type" in options.mapping.values()

    @classmethod
    def read(cls, batches: Iterable[Values], file: InputFile, options: ReadOptions) -> Iterator[list[AnyEvent]]:
        events = cls(file, options)
        for lines, values in batches:
            yield from events.of(lines, values)
        for column in Columns(options.mapping).missing_from([*file.columns, "type"]):
            file.notes.add(f"No row has the field {column!r} that --map names.")

    def of(self, lines: Sequence[int], values: list[bytes]) -> Iterator[list[AnyEvent]]:
        """Clean runs and scores come a few at a time. From any other row on, the rest come together."""
        done = 0
        while done < len(values) and not self._rows.has_defaults and not self._options.mapping:
            some = values[done : done + _RUNS_AT_ONCE]
            text = b"".join(some)
            events = StrictRuns(filter(None, parse_clean_events(some)))
            if len(events) < len(some) or (_may_hold_accents(text) and not _are_composed(events)):
                break
            if not self._rows.name_scores(events, some, text):
                break
            yield events
            done += len(some)
        if rest := values[done:]:
            rows = zip(lines[done:], rest, self._clean_runs(rest, b"".join(rest)), strict=True)
            yield self._rows.read((line, raw, run or self._content_of(raw)) for line, raw, run in rows)

    def _clean_runs(self, values: list[bytes], text: bytes) -> Sequence[Run | None]:
        if not self._options.mapping:
            runs = parse_clean_runs(values)
            if not _may_hold_accents(text) or _are_composed(runs):
                return runs
        return [None] * len(values)

    def _content_of(self, raw: bytes) -> Content:
        if not raw or raw.isspace():
            return None
        try:
            fields = load_json(raw)
        except BadEvent as error:
            if len(raw) <= limits.RAW_EVENT_BYTES and raw.decode(errors="ignore").encode() != raw:
                return BadEvent(f"not UTF-8 text: {ENCODING_ADVICE}")
            # The parser's line 1 is the value's, and the file's line is named beside the cause.
            cause = str(error).replace("line 1 column", "column")
            return BadEvent(cause.replace("recursion limit exceeded", f"nested more than {limits.NESTING} deep"))
        kind = fields.get("type") if isinstance(fields, dict) else "no object"
        if kind in ("export", "decision") and "success" not in fields:
            self._note_export(fields)
            return None
        if _may_hold_accents(raw) and not self._file.is_export:
            fields = composed(fields)
        if isinstance(fields, dict) and not self._file.is_export:
            if self._is_type_mapped:
                return fields
            if kind in (None, "", "run"):
                fields.pop("type", None)
                return fields
        try:
            return parse_fields(fields, None if kind == "rejected" else self._options.agent)
        except BadEvent as error:
            is_run = isinstance(fields, dict) and "success" in fields and str(error).startswith("type:")
            return BadEvent(f"{error}; --map context.type=type reads it as a run") if is_run else error

    def _note_export(self, fields: dict[str, Any]) -> None:
        """An export's header and decisions are no events. Its events are taken exactly as they were logged."""
        from strop_streams.audit.moving import needs_carrying_over
        from strop_streams.export import EXPORT_VERSION, HEADER_TYPE

        if fields["type"] == HEADER_TYPE:
            version = fields.get("version", EXPORT_VERSION)
            if not isinstance(version, int) or version > EXPORT_VERSION:
                raise Unreadable(
                    f"the export has format {str(version)[:20]}, and this Strop reads up to {EXPORT_VERSION}: upgrade"
                )
            self._file.is_export = True
        elif self._file.loses_decisions and needs_carrying_over(fields):
            # An export's decisions stand before its events, so none of those is stored.
            raise Unreadable(
                "it holds decisions of other rules, which can be carried over only from a file: "
                "save it as `strop export` wrote it, named .gz if gzipped, and ingest that"
            )


def _load_document(raw: bytes) -> Any:
    if len(raw) > limits.DOCUMENT_BYTES:
        raise ValueError(f"larger than {limits.DOCUMENT_BYTES:,} bytes")
    return from_json(raw)


def _holds_traces(first_value: bytes) -> bool:
    if any(parse_clean_runs([first_value])):
        return False
    from strop.importers.otlp.files import is_otlp

    try:
        return is_otlp(_load_document(first_value))
    except ValueError:
        return False


def _read_traces(batches: Iterable[Values], file: InputFile, options: ReadOptions) -> Iterator[list[AnyEvent]]:
    from strop.importers.otlp.files import read_otlp

    rows = Rows(file, options)
    rejections: list[AnyEvent] = []

    def documents() -> Iterator[Any]:
        for line, raw in chain.from_iterable(zip(*batch, strict=True) for batch in batches):
            try:
                if raw.strip():
                    yield _load_document(raw)
            except ValueError as error:
                # Without the bytes, since traces hold prompts.
                rows.pass_over(raw)
                rejections.extend(rows.read([(line, b"", BadEvent(f"not a JSON document: {error}"))]))
                if len(rejections) > BATCH_ROWS:
                    raise Unreadable(f"more than {BATCH_ROWS:,} of its lines are not JSON") from None

    events = chain(read_otlp(documents(), options.agent, file.name, file.notes.add), rejections)
    while batch := list(islice(events, BATCH_ROWS)):
        for event in batch:
            if isinstance(event, Run):
                fill_in(event, options)
        yield batch
