"""The events in the body of a post."""

import codecs
import io
import json
import os
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec
from fastapi import HTTPException

from strop.app.core import Caller, Role
from strop_schemas.errors import BadEvent, Forbidden
from strop_schemas.events import AnyEvent, Event
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import parse_json
from strop_schemas.run import Run

EVENTS_A_POST = 100_000

_ARRAY, _ANY_VALUE = msgspec.json.Decoder(list[msgspec.Raw]), msgspec.json.Decoder(msgspec.Raw)
# What tells JSON Lines from one broken object that is spread over lines.
_OBJECT_AT_A_LINE_BREAK = re.compile(rb"\n\{|\A[^\n]*\}\r?\n")


@dataclass
class Post:
    """`events` holds a `Rejection` in the place of each that is listed in `rejected`."""

    status: int = 200
    events: list[AnyEvent] = field(default_factory=list)
    rejected: list[dict[str, Any]] = field(default_factory=list)
    forbidden: Forbidden | None = None


def read_post(body: bytes, is_lines: bool, agent: str | None, caller: Caller, can_sign: bool) -> Post:
    values, is_batch = _split(body.removeprefix(codecs.BOM_UTF8).strip(), is_lines)
    if len(values) > EVENTS_A_POST:
        raise _too_many()
    post, prefix = Post(), os.urandom(12).hex()
    for index, value in enumerate(values):
        try:
            event = parse_json(value, agent)
            if isinstance(event, Run):
                event.run_id = event.run_id or f"{prefix}{index:08x}"
            else:
                event = _stamped(event, f"{prefix}{index:08x}", caller, can_sign)
            if event.agent:
                caller.require_agent(event.agent)
        except (BadEvent, Forbidden) as error:
            origin = f"POST /v1/events[{index}] from {caller.name or 'loopback'}"
            event = Rejection.of(value, error, origin, f"{prefix}{index:08x}")
            if not caller.covers(event.agent):
                event = event.model_copy(update={"agent": ""})
            if isinstance(error, Forbidden):
                post.forbidden = post.forbidden or error
            post.rejected.append({"index": index, "cause": event.cause})
            if not is_batch:
                post.status = 403 if isinstance(error, Forbidden) else 422
        post.events.append(event)
    return post


def _too_many() -> HTTPException:
    return HTTPException(413, f"the request holds more than {EVENTS_A_POST:,} events or their fields: send fewer")


def _split(body: bytes, is_lines: bool) -> tuple[list[bytes], bool]:
    """Each event's bytes, and whether they came as a batch. An array that is broken stays one piece."""
    if not is_lines and body.startswith(b"["):
        try:
            return _elements(body), True
        except (ValueError, RecursionError):
            return [body], False
    if not is_lines and body and (_is_one_value(body) or not _OBJECT_AT_A_LINE_BREAK.search(body)):
        return [body], False
    return list(islice(filter(bytes.strip, io.BytesIO(body)), EVENTS_A_POST + 1)), True


def _elements(array: bytes) -> list[bytes]:
    # Refuse before decoding, which would make an object of each of millions of tiny values.
    if array.count(b",") > 40 * EVENTS_A_POST:
        raise _too_many()
    try:
        return list(map(bytes, _ARRAY.decode(array)))
    except msgspec.DecodeError:
        # Python writes NaN, and JavaScript half a surrogate pair. That is one event's trouble, not the array's.
        return [json.dumps(element).encode() for element in json.loads(array)[: EVENTS_A_POST + 1]]


def _is_one_value(body: bytes) -> bool:
    try:
        _ANY_VALUE.decode(body)
    except (ValueError, RecursionError):
        return False
    return True


def _stamped(event: Event, event_id: str, caller: Caller, can_sign: bool) -> Event:
    stamp: dict[str, Any] = {"event_id": event.event_id or event_id}
    if event.operator_only:
        if Role.operator not in caller.roles:
            raise Forbidden(f"{event.type} steers an agent, so it needs a token with the role operator")
        if not can_sign:
            raise BadEvent(f"{event.type} must be signed on Kafka, and the server has no STROP_OPERATOR_KEY")
        stamp["timestamp"] = event.timestamp or datetime.now(UTC)
    if caller.name:
        stamp["by"] = caller.name
    return event.model_copy(update=stamp)
