"""OTLP's JSON messages, under the attribute names of the protobuf classes, so that one reader serves both."""

import base64
import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

Attributes = dict[str, Any]

# Only these attributes are read at all, which is what keeps prompts and completions out of Strop.
_WANTED = (
    "agent.name",
    "deployment.environment",
    "error.type",
    "event.name",
    "exception.",
    "feature_flag.",
    "gen_ai.agent.name",
    "gen_ai.agent.version",
    "gen_ai.aggregated_usage.",
    "gen_ai.evaluation.name",
    "gen_ai.evaluation.score.",
    "gen_ai.operation.name",
    "gen_ai.request.model",
    "gen_ai.usage.",
    "gen_ai.workflow.name",
    "llm.cost.",
    "llm.model_name",
    "llm.token_count.",
    "metadata",
    "openinference.span.kind",
    "operation.cost",
    "service.name",
    "service.version",
    "strop.",
    "vcs.ref.head.revision",
)
_SCALARS = ("string_value", "int_value", "double_value", "bool_value")
_HEX = re.compile(r"[0-9a-fA-F]*")


class _Message(Struct, rename="camel", gc=False):
    pass


class Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None

    def WhichOneof(self, _: str) -> str | None:
        return next((name for name in _SCALARS if getattr(self, name) is not None), None)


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


class Scope(_Message):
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


def attributes_of(holder: Resource | Span | SpanEvent | LogRecord | None) -> Attributes:
    pairs: Iterable[KeyValue] = (holder and holder.attributes) or ()
    return {
        pair.key: getattr(pair.value, kind)
        for pair in pairs
        if pair.key.startswith(_WANTED) and pair.value and (kind := pair.value.WhichOneof("value")) in _SCALARS
    }


def hex_id(value: str | bytes | None, size: int) -> str:
    """An id of `size` bytes in hex; empty if it is absent or invalid.

    OTLP's JSON has hex, whose leading zeros Tempo drops. Protobuf's own JSON mapping has base64.

    >>> hex_id("00F067AA0BA902B7", 8), hex_id("f067aa0ba902b7", 8), hex_id("APBnqgupArc=", 8), hex_id("00", 8)
    ('00f067aa0ba902b7', '00f067aa0ba902b7', '00f067aa0ba902b7', '')
    """
    if isinstance(value, str):
        try:
            value = bytes.fromhex(value.zfill(2 * size)) if _HEX.fullmatch(value) else base64.b64decode(value)
        except ValueError:
            return ""
    return value.hex() if value and len(value) == size and any(value) else ""
