"""What the GenAI and OpenInference conventions, and Strop's own attributes, say about a span."""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from strop.importers.otlp.messages import Attributes, Span, attributes_of
from strop_schemas import limits

_RUN_OPERATIONS = ("invoke_agent", "invoke_workflow")
_OK, _ERROR = (1, "1", "STATUS_CODE_OK"), (2, "2", "STATUS_CODE_ERROR")
# Frameworks raise these to wait for a person or to pass control on.
_PAUSES = ("GraphInterrupt", "NodeInterrupt", "ParentCommand", "ApprovalRequired", "CallDeferred")
_EPOCH = datetime.fromtimestamp(0, UTC)

# The first group that a span has counts. Cache, reasoning and other detail counts are parts of these.
_TOKENS = (
    ("gen_ai.aggregated_usage.input_tokens", "gen_ai.aggregated_usage.output_tokens"),
    ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
    ("gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens"),
    ("llm.token_count.total",),
    ("llm.token_count.prompt", "llm.token_count.completion"),
    ("gen_ai.usage.total_tokens",),
)
_COST = (
    ("llm.cost.total",),
    ("llm.cost.prompt", "llm.cost.completion"),
    ("gen_ai.usage.cost",),
    ("gen_ai.usage.input_cost", "gen_ai.usage.output_cost"),
    ("operation.cost",),
)
_JSON_FIELDS = ("weights", "other_slots", "lessons", "withheld_lessons")


def first(attributes: Attributes, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) not in (None, "")), None)


def moment(unix_nano: int) -> datetime | None:
    return _EPOCH + timedelta(microseconds=unix_nano // 1_000) if 0 < unix_nano < 2**63 else None


def tokens(attributes: Attributes) -> float | None:
    return _amount(attributes, _TOKENS)


def cost(attributes: Attributes) -> float | None:
    return _amount(attributes, _COST)


def model(attributes: Attributes) -> str | None:
    name = first(attributes, "gen_ai.request.model", "llm.model_name")
    return None if name is None else str(name)[: limits.NAME_CHARS]


def named_agent(attributes: Attributes) -> Any:
    return first(attributes, "strop.agent", "gen_ai.agent.name", "gen_ai.workflow.name", "agent.name")


def with_metadata(attributes: Attributes) -> Attributes:
    """Adds what Strop reads from the JSON text in `metadata`, where frameworks put their callers' own values."""
    metadata = _from_json(attributes.get("metadata"))
    if not isinstance(metadata, dict):
        return attributes
    return {key: metadata[key] for key in metadata if key.startswith(("strop.", "langgraph_node"))} | attributes


def span_kind(attributes: Attributes) -> str:
    """The OpenInference kind. LangGraph's nodes are steps, though one that is named "agent" is given that kind."""
    return "STEP" if "langgraph_node" in attributes else str(attributes.get("openinference.span.kind", "")).upper()


def is_run(attributes: Attributes) -> bool:
    return (
        attributes.get("gen_ai.operation.name") in _RUN_OPERATIONS
        or span_kind(attributes) == "AGENT"
        or "strop.success" in attributes
    )


def run_fields(span: Span, own: Attributes, resource: Attributes, agent: str | None) -> dict[str, Any]:
    """The run that the span would be, without its id and what its descendants add."""
    attributes = resource | _flags(span) | own
    service = str(attributes.get("service.name", ""))
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    error, is_paused = _outcome(span, own)
    context = {
        "environment": first(attributes, "deployment.environment.name", "deployment.environment"),
        "paused": "true" if is_paused else None,
    }
    fields = {
        "agent": named_agent(attributes)
        or agent
        or (not service.startswith("unknown_service") and service)
        or span.name,
        "success": error is None,
        "error": error,
        "duration_ms": (end - start) / 1e6 if 0 < start <= end < 2**63 else None,
        "timestamp": moment(end) or moment(start),
        "strategy": first(attributes, "feature_flag.result.variant", "feature_flag.variant"),
        "revision": first(attributes, "gen_ai.agent.version", "vcs.ref.head.revision", "service.version"),
    }
    for key, value in attributes.items():
        if key.startswith("strop.context."):
            context[key.removeprefix("strop.context.")] = value
        elif key.startswith("strop."):
            name = key.removeprefix("strop.")
            fields[name] = _from_json(value) if name in _JSON_FIELDS else value
    return fields | {"type": "run", "context": context}


def _flags(span: Span) -> Attributes:
    events = [event for event in span.events or () if event.name in ("feature_flag.evaluation", "feature_flag")]
    return attributes_of(events[-1]) if events else {}


def _outcome(span: Span, attributes: Attributes) -> tuple[str | None, bool]:
    """The error if the span failed, and whether it paused instead. Stack traces are left out: they quote code."""
    code, message = (span.status.code, span.status.message) if span.status else (0, None)
    exceptions = [attributes_of(event) for event in span.events or () if event.name == "exception"]
    raised = exceptions[-1] if exceptions else None
    has_escaped = raised is not None and str(raised.get("exception.escaped")).lower() != "false"
    if code in _OK or not (code in _ERROR or has_escaped or attributes.get("error.type")):
        return None, False
    kind = str(first(raised or {}, "exception.type") or attributes.get("error.type") or "")
    message = str(first(raised or {}, "exception.message") or message or "")
    if kind.endswith(_PAUSES) or (not kind and message.startswith(_PAUSES)):
        return None, True
    return (message if message.startswith(kind) else f"{kind}: {message}".removesuffix(": ")), False


def _amount(attributes: Attributes, groups: tuple[tuple[str, ...], ...]) -> float | None:
    for names in groups:
        parts = []
        for name in names:
            with suppress(KeyError, ValueError):
                if 0 <= (part := float(attributes[name])) <= limits.AMOUNT:
                    parts.append(part)
        if parts:
            return math.fsum(parts)
    return None


def _from_json(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return value
