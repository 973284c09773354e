"""OTLP's JSON messages, under the attribute names of the protobuf classes, so that one reader serves both."""

import base64
import json

import msgspec
from msgspec import Struct

from strop_schemas.spans.tracers import known_as
from strop_schemas.spans.tracers.tracer import Attributes

_SCALARS = ("string_value", "int_value", "double_value", "bool_value")


class _Message(Struct, rename="camel", gc=False):
    pass


class Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None

    def WhichOneof(self, _: str) -> str | None:
        for name in _SCALARS:
            if getattr(self, name) is not None:
                return name
        return None


class KeyValue(_Message):
    key: str = ""
    value: Value | None = None


class Resource(_Message):
    attributes: list[KeyValue] | None = None


class Status(_Message):
    code: int | str = 0
    message: str | None = None


class SpanEvent(_Message):
    name: str = ""
    time_unix_nano: int = 0
    attributes: list[KeyValue] | None = None


class Span(_Message):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    flags: int = 0
    kind: int | str = 0
    name: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    attributes: list[KeyValue] | None = None
    events: list[SpanEvent] | None = None
    status: Status | None = None


class LogRecord(_Message):
    trace_id: str = ""
    span_id: str = ""
    event_name: str = ""
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    attributes: list[KeyValue] | None = None


class Library(_Message):
    name: str = ""


class Scope(_Message):
    scope: Library | None = None
    spans: list[Span] | None = None
    log_records: list[LogRecord] | None = None


class ResourceSignals(_Message):
    resource: Resource | None = None
    scope_spans: list[Scope] = []
    scope_logs: list[Scope] = []
    instrumentation_library_spans: list[Scope] = []

    def __post_init__(self) -> None:
        # Its name before OTLP 0.15, which Grafana Tempo still exports.
        self.scope_spans += self.instrumentation_library_spans


class Export(_Message):
    resource_spans: list[ResourceSignals] = []
    resource_logs: list[ResourceSignals] = []
    batches: list[ResourceSignals] = []

    def __post_init__(self) -> None:
        self.resource_spans += self.batches


_JSON_DECODER = msgspec.json.Decoder(Export, strict=False)


def decode_json(body: bytes) -> Export:
    """Raises ValueError or RecursionError."""
    try:
        return _JSON_DECODER.decode(body)
    except msgspec.DecodeError:
        # Neither may cost the whole batch: a null, which protobuf's JSON allows for any field, or the half of a
        # surrogate pair that an SDK leaves when it cuts a long prompt.
        values = json.loads(body, object_hook=lambda fields: {key: it for key, it in fields.items() if it is not None})
        return _JSON_DECODER.decode(json.dumps(values, ensure_ascii=False).encode(errors="replace"))


def attributes_of(holder: Resource | Span | SpanEvent | LogRecord | None) -> Attributes:
    """The attributes that Strop reads, under the names that `known_as` gives them."""
    attributes = {}
    for pair in (holder and holder.attributes) or ():
        if (name := known_as(pair.key)) and (value := pair.value):
            # Most are text, and asking for the kind costs more than reading the value.
            if text := value.string_value:
                attributes[name] = text
            elif (kind := value.WhichOneof("value")) and kind in _SCALARS:
                attributes[name] = getattr(value, kind)
    return attributes


def hex_id(value: str | bytes | None, size: int) -> str:
    """An id of `size` bytes in hex; empty if it is absent or invalid.

    OTLP's JSON has hex, whose leading zeros Tempo drops. Protobuf's own JSON mapping has base64.

    >>> hex_id("00F067AA0BA902B7", 8), hex_id("f067aa0ba902b7", 8), hex_id("APBnqgupArc=", 8), hex_id("00", 8)
    ('00f067aa0ba902b7', '00f067aa0ba902b7', '00f067aa0ba902b7', '')
    """
    if isinstance(value, str):
        try:
            # Base64 pads both sizes.
            value = base64.b64decode(value) if "=" in value else bytes.fromhex(value.zfill(2 * size))
        except ValueError:
            return ""
    return value.hex() if value and len(value) == size and any(value) else ""
