"""Turns what an agent handed over into checked and redacted JSON Lines. It runs on a background thread."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from traceback import format_exception
from typing import Any
from uuid import uuid4

import msgspec

from strop.client.assignment import Assignment
from strop.client.delivery import Delivery
from strop.client.runs import Draft
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import decode_lines, encode_event, parse_fields, parse_json
from strop_schemas.redaction import redact_context
from strop_schemas.run import DEFAULT_SLOT, Run

logger = logging.getLogger("strop.client")

_RUN_FIELDS = frozenset(Run.__struct_fields__)
_NO_DRAW = dict.fromkeys(("experiment", "weights", "sticky_key"))
_MOST_WARNINGS = 20


def rejection(raw: str, cause: object, agent: str = "") -> Rejection:
    kept = Rejection.of(raw.encode(errors="backslashreplace"), _encodable(str(cause)), "client", uuid4().hex)
    return kept.model_copy(update={"agent": agent})


def unpack(lines: bytes) -> list[AnyEvent]:
    """The events of a batch. A line that cannot be read, as from a newer Strop's spool, holds up no others."""
    with suppress(BadEvent, ValueError):
        return decode_lines(lines)
    events: list[AnyEvent] = []
    for line in lines.splitlines():
        try:
            events.append(parse_json(line))
        except BadEvent as error:
            events.append(rejection(line.decode(errors="backslashreplace"), error))
    return events


class Packer:
    """Never raises: whatever cannot be logged becomes a `Rejection` in its place."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery = delivery
        self._warned: set[str] = set()

    def pack(self, draft: Draft) -> bytes:
        fields = draft.defaults | draft.fields
        try:
            if draft.is_run:
                self._complete(fields, draft)
            try:
                return _line(fields, draft)
            except Exception:
                # A UUID, a Decimal, an enum, a path or NumPy's numbers are read from their text.
                return _line(msgspec.to_builtins(fields, enc_hook=str, str_keys=True), draft)
        except Exception as error:
            cause = error if isinstance(error, BadEvent) else f"cannot be written as JSON ({type(error).__name__})"
            rejected = rejection(_as_text(fields), cause, draft.defaults["agent"])
            self._delivery.rejected += 1
            self._warn_once(f"an event was rejected: {rejected.cause}")
            return encode_event(rejected) + b"\n"

    def _complete(self, fields: dict[str, Any], draft: Draft) -> None:
        if (shared := draft.defaults.get("context")) and isinstance(own := draft.fields.get("context"), dict):
            fields["context"] = shared | own
        if "timestamp" not in fields:
            fields["timestamp"] = datetime.fromtimestamp(draft.time, UTC)
        if (error := fields.get("error")) is not None:
            if isinstance(error, BaseException):
                error = "".join(format_exception(type(error), error, draft.traceback or error.__traceback__)).rstrip()
            fields["error"] = _encodable(str(error))
        if draft.assignments:
            _log_assignments(fields, draft.assignments)
        if not _RUN_FIELDS.issuperset(fields):
            for name in fields.keys() - _RUN_FIELDS:
                del fields[name]
                self._warn_once(f"a run has no field {name!r}, so it was left out: put your own values in `context`")

    def _warn_once(self, message: str) -> None:
        if message not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(message)
            logger.warning("%s", message)


def _line(fields: dict[str, Any], draft: Draft) -> bytes:
    event = parse_fields(fields)
    if not isinstance(event, Run) and event.operator_only:
        raise BadEvent(f"{event.type} is for operators, and a client is none")
    if draft.spans and isinstance(event, Run):
        draft.spans.add_to(event)
    return encode_event(event) + b"\n"


def _log_assignments(fields: dict[str, Any], assignments: Iterable[Assignment]) -> None:
    drawn = [it.to_log() for it in assignments if it.strategy is not None]
    if fields.get("strategy") is not None:
        # The agent named a strategy itself. A draw for that slot still stands: evidence is kept by what was drawn.
        named_slot = fields.get("slot") or DEFAULT_SLOT
        if all(it["slot"] != named_slot for it in drawn):
            fields["other_slots"] = drawn or None
            return
        drawn.sort(key=lambda it: it["slot"] != named_slot)
    elif len(drawn) > 1:
        drawn.sort(key=lambda it: it["slot"] != DEFAULT_SLOT)
    if drawn:
        fields.update(_NO_DRAW | drawn[0], other_slots=drawn[1:] or None)
        if fields["slot"] == DEFAULT_SLOT:
            del fields["slot"]


def _encodable(text: str) -> str:
    """File names that are not UTF-8 reach error messages as lone surrogates."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _as_text(fields: dict[str, Any]) -> str:
    """As much of a bad event as can be shown."""
    shown = {}
    for name, value in fields.items():
        try:
            if name == "context" and isinstance(value, dict):
                value = redact_context({str(key): str(text) for key, text in value.items()})
            shown[_encodable(str(name))] = msgspec.Raw(msgspec.json.encode(value, enc_hook=str))
        except Exception:
            shown[_encodable(str(name))] = msgspec.Raw(msgspec.json.encode(f"<{type(value).__name__}>"))
    return msgspec.json.encode(shown).decode(errors="backslashreplace")
