"""JSON values as events: Strop's own, a user's rows, an export, or OpenTelemetry's traces."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json, to_json

from strop.formats import first_few, one_line
from strop.importers.columns import Columns
from strop.importers.fields import composed
from strop.importers.input_file import BATCH_ROWS, ENCODING_ADVICE, InputFile, OtherKindOfFile, Unreadable
from strop.importers.json_values import Values
from strop.importers.nested_rows import lists_of_objects, tool_of, value_at
from strop.importers.options import ReadOptions
from strop.importers.rows import Content, Rows, fill_in
from strop_schemas import limits
from strop_schemas.errors import BadEvent
from strop_schemas.events import EVENT_TYPES, AnyEvent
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
# Enough to spread the fixed costs of redacting and converting, and few enough to stay in the processor's cache.
_RUNS_AT_ONCE = 1_000
_EXPORT_TYPES = ("export", "decision")


def read_json(batches: Iterable[Values], file: InputFile, options: ReadOptions) -> Iterator[list[AnyEvent]]:
    batches = (batch for batch in batches if any(map(bytes.strip, batch[1])))
    for first in batches:
        ahead = [first]
        document = _first_document(first)
        if _holds_traces(document):
            yield from _read_traces(chain(ahead, batches), file, options)
            return
        events, path = _Events(file, options), options.rows
        if not path and isinstance(document, dict) and not events.is_event(document):
            if tool := tool_of(document):
                path = tool.rows
            else:
                # Among other values it is only a bad row.
                ahead += islice(batches, 1)
                if sum(bool(value.strip()) for _, values in ahead for value in values) == 1:
                    path = events.only_list_of_runs(document)
        yield from events.read(events.unwrapped(chain(ahead, batches), path) if path else chain(ahead, batches))


def _may_hold_accents(raw: bytes) -> bool:
    return not raw.isascii() or bool(_ESCAPE.search(raw))


def _are_composed(runs: Sequence[AnyEvent | None]) -> bool:
    return unicodedata.is_normalized("NFC", encode_lines(list(filter(None, runs))).decode())


class _Events:
    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file, self._options, self._rows = file, options, Rows(file, options)
        self._is_type_mapped = "type" in options.mapping.values()

    def read(self, batches: Iterable[Values]) -> Iterator[list[AnyEvent]]:
        for lines, values in batches:
            yield from self.of(lines, values)
        for column in Columns(self._options.mapping).missing_from([*self._file.columns, "type"]):
            self._file.notes.add(f"No row has the field {column!r} that --map names.")

    def is_event(self, fields: dict[str, Any]) -> bool:
        return self._is_run(fields) or fields.get("type") in (*EVENT_TYPES, *_EXPORT_TYPES)

    def only_list_of_runs(self, document: dict[str, Any]) -> str | None:
        """Its path. None if the object has no list of objects; Unreadable if it is not plain which one is meant."""
        paths = list(lists_of_objects(document))
        with_runs = [path for path in paths if self._is_run((value_at(document, path) or [{}])[0])]
        if len(with_runs) == 1 or not paths:
            return next(iter(with_runs), None)
        names = with_runs or sorted(paths, key=lambda path: -len(value_at(document, path) or ()))
        mapping = "" if with_runs else " --map success=FIELD"
        raise OtherKindOfFile(
            f"it is one object, with lists of rows at {one_line(first_few(names), 300)}: "
            f"read one with --rows {shlex.quote(one_line(names[0]))}{mapping}"
        )

    def unwrapped(self, batches: Iterable[Values], path: str) -> Iterator[Values]:
        """The rows that each value holds at this path."""
        self._file.notes.add(f"Its rows are the list at {path}, and are numbered from 1.")
        count = 0
        for line, raw in chain.from_iterable(zip(*batch, strict=True) for batch in batches):
            if not raw.strip():
                continue
            try:
                document = _load_document(raw)
            except ValueError as error:
                raise Unreadable(f"line {line}: not a JSON document: {error}") from None
            if not isinstance(rows := value_at(document, path), list):
                others = first_few(list(lists_of_objects(document))) if isinstance(document, dict) else ""
                raise Unreadable(f"line {line}: no list is at {path}" + f"; try {one_line(others, 300)}" * bool(others))
            if (tool := tool_of(document)) and tool.rows == path:
                # A map may name any of the tool's own fields.
                has_map = bool(self._options.mapping)
                rows = [(it if has_map else {}) | tool.to_run(it, document) if type(it) is dict else it for it in rows]
            # Such a file is written whole, so ids come from all of it.
            self._rows.pass_over(raw)
            for start in range(0, len(rows), BATCH_ROWS):
                values = list(map(to_json, rows[start : start + BATCH_ROWS]))
                yield range(count + 1, count + 1 + len(values)), values
                count += len(values)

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
        if not isinstance(fields, dict):
            return BadEvent(f"an event is a JSON object, not {type(fields).__name__}")
        kind = fields.get("type")
        # A user's rows may have a `type` of their own.
        is_run = kind in (None, "", "run") or self._is_type_mapped or self._is_run(fields)
        if kind in _EXPORT_TYPES and not is_run:
            # An export's own lines and its decisions are no events.
            return None
        if not self._file.is_export:
            fields = composed(fields) if _may_hold_accents(raw) else fields
            if is_run:
                if kind in (None, "", "run") and not self._is_type_mapped:
                    fields.pop("type", None)
                return fields
        try:
            return parse_fields(fields, None if kind == "rejected" else self._options.agent)
        except BadEvent as error:
            if str(error).startswith("type:"):
                return BadEvent(f"success is missing (--map success=FIELD names it), and as an event its {error}")
            return error

    def _is_run(self, fields: dict[str, Any]) -> bool:
        kind = fields.get("type")
        if isinstance(kind, str) and kind in EVENT_TYPES and "success" not in self._options.mapping:
            return False
        return self._rows.fields.text_of("success", fields) is not None


def _load_document(raw: bytes) -> Any:
    if len(raw) > limits.DOCUMENT_BYTES:
        raise ValueError(f"larger than {limits.DOCUMENT_BYTES:,} bytes")
    return from_json(raw)


def _first_document(batch: Values) -> Any:
    """None for a clean run, and for what is no JSON."""
    raw = next(filter(bytes.strip, batch[1]))
    try:
        return None if any(parse_clean_runs([raw])) else _load_document(raw)
    except ValueError:
        return None


def _holds_traces(document: Any) -> bool:
    if document is None:
        return False
    from strop.importers.otlp.files import is_otlp

    return is_otlp(document)


def _read_traces(batches: Iterable[Values], file: InputFile, options: ReadOptions) -> Iterator[list[AnyEvent]]:
    from strop.importers.otlp.files import plain_export, read_otlp

    rows = Rows(file, options)
    rejections: list[AnyEvent] = []

    def documents() -> Iterator[Any]:
        for line, raw in chain.from_iterable(zip(*batch, strict=True) for batch in batches):
            try:
                if raw.strip():
                    yield plain_export(raw) or _load_document(raw)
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
