"""The little that Strop keeps of each span and evaluation. None of it is a prompt or a completion."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from strop.importers.otlp import conventions
from strop.importers.otlp.messages import Attributes, Export, LogRecord, Span, SpanEvent, attributes_of, hex_id
from strop_schemas import limits
from strop_schemas.errors import BadEvent
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import parse_fields
from strop_schemas.redaction import redact
from strop_schemas.run import Run

_EVALUATION = "gen_ai.evaluation.result"
_REMOTE_PARENT = 0x200
_OVER_THE_NETWORK = (2, 3, "SPAN_KIND_SERVER", "SPAN_KIND_CLIENT")
_LABELS = {"pass": 1.0, "correct": 1.0, "true": 1.0, "fail": 0.0, "incorrect": 0.0, "false": 0.0}


class Step(Struct, tag=True, omit_defaults=True, gc=False):
    """A span. With a `run` that is not `certain` it is a chain: a run unless it lies in a framework's span."""

    trace_id: str
    key: str
    parent: str = ""
    has_remote_parent: bool = False
    in_framework: bool = False
    tokens: float | None = None
    cost_usd: float | None = None
    model: str | None = None
    run: Run | None = None
    certain: bool = False
    is_call: bool = False


class Score(Struct, tag=True, omit_defaults=True, gc=False):
    """An evaluation of the span `parent`."""

    trace_id: str
    key: str
    parent: str
    score: float
    agent: str | None = None
    timestamp: datetime | None = None


Piece = Step | Score


def run_id_of(trace_id: str, span_id: str) -> str:
    return f"{trace_id}-{span_id}"


def refusal(trace_id: str, span_id: str, cause: object, origin: str) -> Rejection:
    """It names the span and holds none of its content."""
    raw = f'{{"trace_id": "{trace_id}", "span_id": "{span_id}"}}'.encode()
    return Rejection.of(raw, cause, origin, xxh3_128_hexdigest(raw + str(cause).encode()))


def read_spans(export: Export, agent: str | None, origin: str) -> Iterator[Piece | Rejection]:
    for group in export.resource_spans:
        resource = attributes_of(group.resource)
        for span in (span for scope in group.scope_spans for span in scope.spans or ()):
            trace_id, span_id = hex_id(span.trace_id, 16), hex_id(span.span_id, 8)
            if not (trace_id and span_id):
                yield refusal(trace_id, span_id, "a span needs a valid trace id and span id", origin)
                continue
            yield from _step(span, trace_id, span_id, resource, agent, origin)
            for event in span.events or ():
                if event.name == _EVALUATION:
                    yield _score(event, trace_id, span_id, resource | attributes_of(event), agent, origin)


def read_evaluations(
    export: Export, agent: str | None, origin: str, name: str | None = None
) -> Iterator[Score | Rejection]:
    """Other log records are ignored, and so are other evaluations if `name` is given."""
    for group in export.resource_logs:
        resource = attributes_of(group.resource)
        for record in (record for scope in group.scope_logs for record in scope.log_records or ()):
            attributes = resource | attributes_of(record)
            is_evaluation = _EVALUATION in (record.event_name, attributes.get("event.name"))
            if is_evaluation and name in (None, attributes.get("gen_ai.evaluation.name")):
                yield _score(record, hex_id(record.trace_id, 16), hex_id(record.span_id, 8), attributes, agent, origin)


def _step(
    span: Span, trace_id: str, span_id: str, resource: Attributes, agent: str | None, origin: str
) -> Iterator[Step | Rejection]:
    step = Step(trace_id, span_id, hex_id(span.parent_span_id, 8), bool(span.flags & _REMOTE_PARENT))
    if attributes := conventions.with_metadata(attributes_of(span)):
        kind, step.certain = conventions.span_kind(attributes), conventions.is_run(attributes)
        step.in_framework = step.certain or bool(kind)
        step.tokens, step.cost_usd = conventions.tokens(attributes), conventions.cost(attributes)
        step.model = (model := conventions.model(attributes)) and redact(model, limits.NAME_CHARS)
        if step.certain or kind == "CHAIN":
            fields = conventions.run_fields(span, attributes, resource, agent)
            try:
                run = parse_fields(fields | {"run_id": fields.get("run_id") or run_id_of(trace_id, span_id)})
                step.run = run if isinstance(run, Run) else None
                step.is_call = step.certain and span.kind in _OVER_THE_NETWORK
            except BadEvent as error:
                yield refusal(trace_id, span_id, error, origin)
    yield step


def _score(
    record: LogRecord | SpanEvent, trace_id: str, span_id: str, attributes: Attributes, agent: str | None, origin: str
) -> Score | Rejection:
    if not (trace_id and span_id):
        return refusal(trace_id, span_id, "an evaluation needs the trace id and span id of what it scores", origin)
    label = str(attributes.get("gen_ai.evaluation.score.label")).lower()
    value = attributes.get("gen_ai.evaluation.score.value", _LABELS.get(label))
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        cause = "gen_ai.evaluation.score.value must be a number from 0 to 1, unless the label is pass or fail"
        return refusal(trace_id, span_id, cause, origin)
    time = record.time_unix_nano or getattr(record, "observed_time_unix_nano", 0)
    identity = ascii([trace_id, span_id, attributes.get("gen_ai.evaluation.name"), float(value), time])
    agent = str(conventions.named_agent(attributes) or agent or "")[: limits.NAME_CHARS] or None
    return Score(
        trace_id, xxh3_128_hexdigest(identity.encode()), span_id, float(value), agent, conventions.moment(time)
    )
