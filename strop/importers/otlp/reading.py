"""From an OTLP export to its pieces: redacted steps and scores, and rejections that hold none of the content."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from strop.importers.columns import STRUCTURES
from strop.importers.otlp.messages import Export, LogRecord, Span, SpanEvent, attributes_of, decode_json, hex_id
from strop_schemas import limits
from strop_schemas.errors import BadEvent
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import parse_fields
from strop_schemas.redaction import redact_all, redact_runs
from strop_schemas.run import Run
from strop_schemas.spans.outcome import ERROR, OK, outcome_of
from strop_schemas.spans.reading import describe, moment, name_of
from strop_schemas.spans.step import Role, Step
from strop_schemas.spans.tracers.tracer import AGENT_NAMES, Attributes, from_json

_EVALUATION = "gen_ai.evaluation.result"
_FLAG_EVENTS = ("feature_flag.evaluation", "feature_flag")
_REMOTE_PARENT = 0x200
_OVER_THE_NETWORK = (2, 3, "SPAN_KIND_SERVER", "SPAN_KIND_CLIENT")
_STATUSES = {**dict.fromkeys((1, "1", "STATUS_CODE_OK"), OK), **dict.fromkeys((2, "2", "STATUS_CODE_ERROR"), ERROR)}
_LABELS = {"pass": 1.0, "correct": 1.0, "true": 1.0, "fail": 0.0, "incorrect": 0.0, "false": 0.0}


class Score(Struct, tag=True, omit_defaults=True, gc=False):
    """An evaluation of the span `parent`."""

    trace_id: str
    key: str
    parent: str
    score: float
    agent: str | None = None
    timestamp: datetime | None = None
    name: str | None = None
    allowed: tuple[str, ...] | None = None


Piece = Step | Score


def run_id_of(trace_id: str, span_id: str) -> str:
    return f"{trace_id}-{span_id}"


def refusal(trace_id: str, span_id: str, cause: object, origin: str, repeats_of: str = "") -> Rejection:
    """A rejection with the span's ids and none of its content. The same span, cause and `repeats_of` give one id."""
    raw = f'{{"trace_id": "{trace_id}", "span_id": "{span_id}"}}'.encode()
    return Rejection.of(raw, cause, origin, xxh3_128_hexdigest(raw + f"{cause}{repeats_of}".encode(errors="replace")))


def read_message(value: bytes, origin: str, agent: str | None = None) -> list[Piece | Rejection]:
    """A message of the Collector's Kafka exporter: spans or logs, in protobuf or JSON."""
    try:
        spans, logs = [decode_json(value)] * 2 if value[:1] == b"{" else _from_protobuf(value)
    except (ValueError, RecursionError) as error:
        return [refusal("", "", f"not OTLP in protobuf or JSON: {error}", origin, repeats_of=origin)]
    return [*read_spans(spans, agent, origin), *read_evaluations(logs, agent, origin)]


def _from_protobuf(value: bytes) -> tuple[Any, Any]:
    """A message's spans and logs. The bytes do not say which they hold, but logs read as spans have no trace ids."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    with suppress(DecodeError):
        spans = ExportTraceServiceRequest.FromString(value)
        if any(span.trace_id for group in spans.resource_spans for scope in group.scope_spans for span in scope.spans):
            return spans, Export()
    try:
        return Export(), ExportLogsServiceRequest.FromString(value)
    except DecodeError as error:
        raise ValueError(error) from None


def read_spans(export: Export, agent: str | None, origin: str) -> list[Piece | Rejection]:
    pieces: list[Piece | Rejection] = []
    for group in export.resource_spans:
        reader = _SpanReader(attributes_of(group.resource), agent, origin, pieces)
        for scope in group.scope_spans:
            library = scope.scope.name if scope.scope else ""
            for span in scope.spans or ():
                reader.read(span, library)
        reader.finish()
    _redact([piece for piece in pieces if isinstance(piece, Step)])
    return pieces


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


class _SpanReader:
    """Reads the spans of one resource into `pieces`."""

    def __init__(self, resource: Attributes, agent: str | None, origin: str, pieces: list[Piece | Rejection]) -> None:
        self._resource, self._agent, self._origin, self._pieces = resource, agent, origin, pieces
        # Spans that are a run only in a trace with no agent span, and the traces that are known to have one.
        self._stand_ins: list[tuple[Step, Attributes, str, bool]] = []
        self._with_agent_span: set[str] = set()
        service = str(resource.get("service.name", ""))
        self._unnamed_agent = agent or (None if service.startswith("unknown_service") else service)

    def read(self, span: Span, library: str) -> None:
        trace_id, span_id = hex_id(span.trace_id, 16), hex_id(span.span_id, 8)
        if not (trace_id and span_id):
            self._pieces.append(refusal(trace_id, span_id, "a span needs a valid trace id and span id", self._origin))
            return
        step = Step(trace_id, span_id, hex_id(span.parent_span_id, 8), is_entry=bool(span.flags & _REMOTE_PARENT))
        start, end = span.start_time_unix_nano, span.end_time_unix_nano
        step.start, step.end = start if 0 < start < 2**63 else 0, end if 0 < end < 2**63 else 0
        name, own, raised = span.name, attributes_of(span), None
        describe(step, own, name, library)
        flags: Attributes = {}
        for event in span.events or ():
            if event.name == "exception":
                raised = attributes_of(event)
            elif event.name in _FLAG_EVENTS:
                flags = attributes_of(event)
            elif event.name == _EVALUATION:
                scored = self._resource | attributes_of(event)
                self._pieces.append(_score(event, trace_id, span_id, scored, self._agent, self._origin))
        status = span.status
        code, message = (_STATUSES.get(status.code, 0), status.message or "") if status else (0, "")
        step.error, is_paused = outcome_of(code, message, own, raised)
        if not step.in_client_run and (step.role >= Role.MODEL_CALL or not step.parent):
            if step.role < Role.CHAIN:
                self._stand_ins.append((step, flags | own, name, is_paused))
            else:
                step.is_network_call = step.role is Role.RUN and span.kind in _OVER_THE_NETWORK
                self._add_run(step, flags | own, name, is_paused)
                if step.run and step.role is not Role.CHAIN:
                    self._with_agent_span.add(trace_id)
        self._pieces.append(step)

    def finish(self) -> None:
        """A trace with no agent span still gives a run, made from its root or a model call."""
        for step, attributes, name, is_paused in self._stand_ins:
            if step.trace_id not in self._with_agent_span:
                self._add_run(step, attributes, name, is_paused)

    def _add_run(self, step: Step, own: Attributes, name: str, is_paused: bool) -> None:
        try:
            step.run = self._run(step, self._resource | own, name, is_paused)
        except BadEvent as error:
            self._pieces.append(refusal(step.trace_id, step.key, error, self._origin))

    def _run(self, step: Step, attributes: Attributes, name: str, is_paused: bool) -> Run:
        get = attributes.get
        context = {"paused": "true"} if is_paused else {}
        if environment := name_of(get("deployment.environment.name")):
            context["environment"] = environment
        run = Run(
            name_of(_named_agent(attributes) or self._unnamed_agent or name) or "unnamed",
            step.error is None,
            run_id_of(step.trace_id, step.key),
            strategy=name_of(get("feature_flag.result.variant")),
            duration_ms=(step.end - step.start) / 1e6 if 0 < step.start <= step.end else None,
            error=step.error or None,
            revision=name_of(get("gen_ai.agent.version") or get("vcs.ref.head.revision") or get("service.version")),
            timestamp=moment(step.end or step.start),
            context=context or None,
            trace_id=step.trace_id,
        )
        if own := [key for key in attributes if key.startswith("strop.")]:
            step.has_own_fields = any(key not in self._resource for key in own)
            return _with_own_fields(run, {key.removeprefix("strop."): attributes[key] for key in own})
        return run


def _with_own_fields(run: Run, own: Attributes) -> Run:
    fields = {name: value for name in run.__struct_fields__ if (value := getattr(run, name)) is not None}
    context = fields.get("context", {})
    for name, value in own.items():
        # Langfuse writes each value of its metadata as JSON.
        if name in STRUCTURES or (isinstance(value, str) and value.startswith('"')):
            value = from_json(value)
        if name.startswith("context."):
            context[name.removeprefix("context.")] = value
        elif value not in (None, "") or name.startswith("slots."):
            fields[name] = value
    # An OpenFeature provider gives each named slot's draw as one attribute.
    drawn = [(name.removeprefix("slots."), fields.pop(name)) for name in own if name.startswith("slots.")]
    slots = [draw | {"slot": slot} if isinstance(draw := from_json(text), dict) else text for slot, text in drawn]
    if slots and isinstance(slots[0], dict) and "strategy" not in own:
        fields |= slots.pop(0)
    if slots:
        fields["other_slots"] = slots
    checked = parse_fields(fields | {"type": "run", "context": context or None})
    assert isinstance(checked, Run)
    return checked


def _redact(steps: list[Step]) -> None:
    """Remove secrets in place, before the steps are held on disk."""
    redact_runs([step.run for step in steps if step.run])
    names = list({name for step in steps for name in (step.label, step.model) if name})
    redacted = dict(zip(names, redact_all(names, limits.NAME_CHARS), strict=True))
    failed = [step for step in steps if step.error]
    for step, error in zip(failed, redact_all([step.error or "" for step in failed], limits.TEXT_CHARS), strict=True):
        step.error = error
    for step in steps:
        step.label, step.model = redacted.get(step.label, ""), step.model and redacted[step.model]


def _named_agent(attributes: Attributes) -> Any:
    return next(filter(None, map(attributes.get, AGENT_NAMES)), None)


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
    name = attributes.get("gen_ai.evaluation.name")
    key = xxh3_128_hexdigest(ascii([trace_id, span_id, name, float(value), time]).encode())
    agent = name_of(_named_agent(attributes) or agent)
    return Score(trace_id, key, span_id, float(value), agent, moment(time), name_of(name))
