"""Events as JSON: in files, in the embedded log, over HTTP and from any Kafka producer."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import compress
from operator import not_
from typing import Any

import msgspec
from pydantic import ValidationError
from pydantic_core import from_json

from strop_schemas import limits
from strop_schemas.errors import BadEvent
from strop_schemas.events import EVENT_TYPES, AnyEvent, Event
from strop_schemas.fields import YEARS_RULE, cause_of
from strop_schemas.redaction import as_logged, redact_runs
from strop_schemas.run import Run
from strop_schemas.run_model import RunModel
from strop_schemas.score import Score


class _OfAgent(msgspec.Struct, gc=False):
    agent: str = ""


class StrictRuns(list[AnyEvent]):
    """Runs and scores as `parse_clean_events` gave them. So `decode_lines` gives the same again from their encoding."""


_FIRST_YEAR, _LAST_YEAR = limits.YEARS[0], limits.YEARS[-1]
_RUN_DECODER = msgspec.json.Decoder(Run)
_AGENT_DECODER = msgspec.json.Decoder(_OfAgent)
# It needs `type`, which `encode_lines` always writes.
_LOGGED_DECODER = msgspec.json.Decoder(Run | Score)
_SCORE_TYPE = re.compile(rb'"run_scored"')
_ENCODER = msgspec.json.Encoder(enc_hook=Event.to_fields)


def admit(runs: list[Run]) -> list[Run]:
    """Finish strictly decoded runs in place: redact them, and check what their type cannot."""
    redact_runs(runs)
    for run in runs:
        if run.timestamp is not None and not _FIRST_YEAR <= run.timestamp.year <= _LAST_YEAR:
            raise BadEvent(f"timestamp: {YEARS_RULE}, got {run.timestamp.isoformat()}")
    return runs


def parse_fields(fields: Any, agent: str | None = None) -> AnyEvent:
    """The event that a JSON object's fields spell, checked and redacted; `agent` fills in a missing one.

    A run's unknown fields are ignored, so that a producer may be newer than its reader. Raises BadEvent.
    """
    event = _event_of(fields, agent)
    if type(event) is not Run and len(encode_event(event)) > limits.EVENT_BYTES:
        raise BadEvent(f"the event is larger than {limits.EVENT_BYTES:,} bytes")
    return event


def _event_of(fields: Any, agent: str | None = None) -> AnyEvent:
    if not isinstance(fields, dict):
        raise BadEvent(f"an event is a JSON object, not {type(fields).__name__}")
    if agent and not fields.get("agent"):
        fields = fields | {"agent": agent}
    event_type = fields.get("type") or "run"
    try:
        if event_type == "run":
            try:
                return admit([msgspec.convert(fields, Run)])[0]
            except msgspec.ValidationError:
                return admit([RunModel.model_validate(fields).to_run()])[0]
        if not isinstance(event_type, str) or event_type not in EVENT_TYPES:
            raise BadEvent(f"type: {str(event_type)[:80]!r} is none of run, {', '.join(sorted(EVENT_TYPES))}")
        return EVENT_TYPES[event_type].model_validate(fields)
    except ValidationError as error:
        raise BadEvent(cause_of(error)) from None


def load_json(raw: bytes) -> Any:
    """One JSON value within the limits of an event. Raises BadEvent."""
    if len(raw) > limits.RAW_EVENT_BYTES:
        raise BadEvent(f"the event is larger than {limits.RAW_EVENT_BYTES:,} bytes")
    try:
        return from_json(raw)
    except ValueError as error:
        raise BadEvent(f"not valid JSON: {error}") from None


def parse_clean_runs(values: Sequence[bytes]) -> Sequence[Run | None]:
    """The quick way for the usual case: None for each value but a run with nothing to convert, cut or ignore."""
    try:
        return admit(list(map(_RUN_DECODER.decode, values)))
    except (ValueError, RecursionError, BadEvent):
        return [None] if len(values) == 1 else [parse_clean_runs([value])[0] for value in values]


def parse_clean_events(values: Sequence[bytes]) -> Sequence[AnyEvent | None]:
    """As `parse_clean_runs`, and each score that needs no converting as a `Score`."""
    with suppress(ValueError, RecursionError, BadEvent):
        return admit(list(map(_RUN_DECODER.decode, values)))
    is_score = list(map(bool, map(_SCORE_TYPE.search, values)))
    runs = iter(parse_clean_runs(list(compress(values, map(not_, is_score)))))
    scores = iter(_clean_scores(list(compress(values, is_score))))
    return [next(scores if it else runs) for it in is_score]


def _clean_scores(values: Sequence[bytes]) -> Sequence[Any]:
    """Of values that mention a score's type. A run may too, in its text."""
    with suppress(ValueError, RecursionError):
        scores = list(map(_LOGGED_DECODER.decode, values))
        unusual = [it for it in scores if type(it) is not Score or it.note is not None or it.timestamp]
        if all(type(it) is Score and it.note is None and _is_plain_time(it.timestamp) for it in unusual):
            return scores
    return parse_clean_runs(values) if len(values) == 1 else [_clean_scores([value])[0] for value in values]


def _is_plain_time(moment: datetime | None) -> bool:
    return moment is None or (moment.tzinfo is UTC and moment.year in limits.YEARS)


def parse_json(raw: bytes, agent: str | None = None) -> AnyEvent:
    """Like `parse_fields`, from the bytes of one JSON object."""
    return parse_clean_runs([raw])[0] or parse_fields(load_json(raw), agent)


def encode_event(event: AnyEvent) -> bytes:
    return _ENCODER.encode(event)


def encode_lines(events: Sequence[AnyEvent]) -> bytes:
    return _ENCODER.encode_lines(events)


def decode_lines(lines: bytes | memoryview, for_fold: bool = False) -> list[AnyEvent]:
    """Read back what `encode_lines` wrote. Runs were redacted, and sizes checked, before they were logged.

    The fold takes each `run_scored` as a `Score`, which is several times quicker to make.
    """
    decoder: msgspec.json.Decoder[Any] = _LOGGED_DECODER if for_fold else _RUN_DECODER
    try:
        return decoder.decode_lines(lines)
    except msgspec.DecodeError:
        with as_logged():
            return [_decode_line(line, decoder) for line in bytes(lines).splitlines()]


def _decode_line(line: bytes, decoder: msgspec.json.Decoder[Any]) -> AnyEvent:
    try:
        return decoder.decode(line)  # type: ignore[no-any-return]
    except msgspec.DecodeError:
        return _event_of(load_json(line))


def agents_in(lines: Sequence[bytes]) -> list[str]:
    """The agent of each line that `encode_lines` wrote, without decoding the rest. Raises BadEvent."""
    try:
        return [event.agent for event in map(_AGENT_DECODER.decode, lines)]
    except (ValueError, RecursionError) as error:
        raise BadEvent(f"not an event: {error}") from None
