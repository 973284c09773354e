"""From the rows of a table or a JSON file to events, each with an id."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest, xxh3_128_hexdigest

from strop.importers.ambiguity import Ambiguous
from strop.importers.fields import FieldReader
from strop.importers.input_file import InputFile, Unreadable
from strop.importers.options import ReadOptions
from strop_schemas import limits
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent, Event
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import parse_fields
from strop_schemas.redaction import hashed_key
from strop_schemas.run import Run
from strop_schemas.score import Score

# What a reader made of a row: an event, a run's fields as written, what is wrong with it, or nothing to read.
Content = AnyEvent | dict[str, Any] | BadEvent | None
# Its line, its bytes and its content.
Row = tuple[int, bytes, Content]


def fill_in(run: Run, options: ReadOptions) -> None:
    """Give a run what the flags say and it does not."""
    run.revision, run.source = run.revision or options.revision, run.source or options.source
    if options.context and len(run.context or ()) + len(options.context) <= limits.CONTEXT_KEYS:
        run.context = options.context | (run.context or {})


class Rows:
    """A missing id comes from the file's content up to that row, so a file that grew adds only its new rows."""

    def __init__(self, file: InputFile, options: ReadOptions, decimal_point_is_usual: bool = True) -> None:
        self._file, self._options, self._decimal_point_is_usual = file, options, decimal_point_is_usual
        self._content = xxh3_128(options.id_prefix)
        self.has_defaults = bool(options.revision or options.source or options.context)
        # How often each bad row has occurred.
        self._rejected: Counter[bytes] = Counter()
        self.fields = FieldReader(file, options)

    def pass_over(self, content: bytes) -> None:
        """Count, for later ids, rows that needed no reading here."""
        self._content.update(content)

    def name_scores(self, events: Sequence[Any], rows: Sequence[bytes], text: bytes) -> bool:
        """Pass over clean runs and scores, and give ids to the scores. False, doing nothing, if a run has no id."""
        if not all(map(attrgetter("run_id"), events)):
            return False
        if Score not in set(map(type, events)):
            self.pass_over(text)
            return True
        for event, row in zip(events, rows, strict=True):
            self._content.update(row)
            if type(event) is Score and not event.event_id:
                event.event_id = self._content.hexdigest()
        return True

    def read(self, rows: Iterable[Row]) -> list[AnyEvent]:
        """Raises Unreadable for a value that reads two ways, unless these rows or earlier ones settle it."""
        events: list[Any] = []
        doubtful: list[tuple[int, Row, str]] = []
        content = self._content
        for row in rows:
            content.update(row[1])
            if row[2] is not None:
                try:
                    events.append(self._event(row, content.hexdigest()))
                except Ambiguous:
                    doubtful.append((len(events), row, content.hexdigest()))
                    events.append(None)
        self.fields.numbers.decimal.trusts_usual = self._decimal_point_is_usual
        for index, row, row_id in doubtful:
            try:
                events[index] = self._event(row, row_id)
            except Ambiguous as error:
                raise Unreadable(f"line {row[0]}: {error}") from None
        return events

    def _event(self, row: Row, row_id: str) -> AnyEvent:
        event = row[2]
        try:
            if isinstance(event, dict):
                event = self._run(event)
            elif isinstance(event, Event) and event.operator_only and not self._options.operator:
                raise BadEvent(f"{event.type} steers an agent, so it needs --operator")
        except BadEvent as error:
            return self._rejection(row, error)
        if isinstance(event, Run):
            if self.has_defaults and not self._file.is_export:
                fill_in(event, self._options)
            if not event.run_id:
                event.run_id = row_id
                if self._rejected:
                    self._file.notes.add(
                        "Put corrected rows in a file of their own or at the end: runs without a run_id that follow"
                        " an edited row would be added again."
                    )
            return event
        if isinstance(event, Event):
            event = event if event.event_id else event.model_copy(update={"event_id": row_id})
            if isinstance(event, Rejection):
                self._file.carried_over.add(event.event_id)
            return event
        return self._rejection(row, event)

    def _rejection(self, row: Row, cause: object) -> Rejection:
        """Its id ignores the rest of the file, so that it is listed once however other rows are mended or moved."""
        line, raw, content = row
        cells = content if isinstance(content, dict) else {}
        agent = self.fields.text_of("agent", cells) or self._options.agent or ""
        if sticky_key := self.fields.text_of("sticky_key", cells):
            whole_cell = rb"(?<![\w.])" + re.escape(sticky_key.encode(errors="replace")) + rb"(?![\w.])"
            raw = re.sub(whole_cell, hashed_key(sticky_key).encode(), raw)
        # With other flags the same row may fail for another cause, which deserves its own record.
        about = f"\0{self._file.location}\0{agent}\0{cause}\0".encode(errors="backslashreplace")
        key = xxh3_128_digest(self._options.id_prefix + about + raw)
        self._rejected[key] += 1
        rejection_id = xxh3_128_hexdigest(key, self._rejected[key])
        return Rejection.of(raw, cause, f"{self._file.name}:{line}", rejection_id, agent)

    def _run(self, row: dict[str, Any]) -> AnyEvent:
        fields = self.fields.read(row)
        if "agent" not in fields and self._options.agent:
            fields["agent"] = self._options.agent
        if "success" not in fields:
            raise BadEvent("success is missing" + ("" if "agent" in fields else "; agent is missing"))
        if "agent" not in fields:
            raise BadEvent("agent is missing; --agent fills it in")
        return parse_fields(fields)
