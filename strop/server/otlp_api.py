"""OTLP over HTTP, for stock exporters: protobuf or JSON, answered in the request's type."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from strop.app.core import Caller
from strop.importers.otlp.messages import Export, decode_json
from strop.importers.otlp.reading import Piece, read_evaluations, read_spans, refusal
from strop.server.access import Reporter, require_reporter
from strop.server.api import DefaultAgent, count_received
from strop.server.bodies import media_type, parse_body
from strop.server.services import Services, TheServices
from strop_schemas.events.rejection import Rejection
from strop_schemas.spans.step import Role, Step

router = APIRouter(prefix="/v1", tags=["OpenTelemetry"], dependencies=[Depends(require_reporter)])

PROTOBUF, JSON = "application/x-protobuf", "application/json"

_BODY = {"requestBody": {"content": {PROTOBUF: {}, JSON: {"schema": {"type": "object"}}}}}


@router.post("/traces", openapi_extra=_BODY)
async def post_traces(
    request: Request, caller: Reporter, services: TheServices, agent: DefaultAgent = None
) -> Response:
    """Agent spans become runs. The reply comes once what Strop keeps of every span is durable."""
    reply, read = traces.ExportTraceServiceResponse(), partial(read_spans, agent=agent, origin="POST /v1/traces")
    rejections = await _receive(request, caller, services, "span", traces.ExportTraceServiceRequest, read)
    if rejections:
        reply.partial_success.rejected_spans = len(rejections)
        reply.partial_success.error_message = rejections[0].cause
    return answer(request, reply)


@router.post("/logs", openapi_extra=_BODY)
async def post_logs(
    request: Request,
    caller: Reporter,
    services: TheServices,
    agent: DefaultAgent = None,
    evaluation: Annotated[str | None, Query(description="Use only evaluations of this name.")] = None,
) -> Response:
    """`gen_ai.evaluation.result` records become scores. Other records are dropped."""
    reply = logs.ExportLogsServiceResponse()
    read = partial(read_evaluations, agent=agent, origin="POST /v1/logs", name=evaluation)
    rejections = await _receive(request, caller, services, "evaluation", logs.ExportLogsServiceRequest, read)
    if rejections:
        reply.partial_success.rejected_log_records = len(rejections)
        reply.partial_success.error_message = rejections[0].cause
    return answer(request, reply)


@router.post("/metrics", openapi_extra=_BODY)
async def post_metrics(request: Request) -> Response:
    """Dropped, so that an exporter that sends every signal here reports no error."""
    await parse_body(request, len)
    return answer(request, metrics.ExportMetricsServiceResponse())


def answer(request: Request, message: Message, status: int = 200) -> Response:
    if media_type(request) == PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, media_type=JSON)


async def _receive(
    request: Request,
    caller: Caller,
    services: Services,
    kind: str,
    protobuf: type[Message],
    read: Callable[[Export], Iterable[Piece | Rejection]],
) -> list[Rejection]:
    content_type = media_type(request)
    pieces = await parse_body(request, lambda body: list(read(_decoded(body, content_type, protobuf))))
    if caller.agents is not None:
        pieces = [_confined(piece, caller) for piece in pieces]
    await services.spans.write(pieces)
    rejections = [piece for piece in pieces if isinstance(piece, Rejection)]
    count_received(kind, len(pieces) - len(rejections), len(rejections))
    return rejections


def _confined(piece: Piece | Rejection, caller: Caller) -> Piece | Rejection:
    """A run for another agent is refused at once. What the trace gives later is checked against `allowed`."""
    if isinstance(piece, Rejection):
        return piece
    if isinstance(piece, Step) and piece.role is Role.RUN and piece.run and not caller.covers(piece.run.agent):
        return refusal(piece.trace_id, piece.key, f"its token is not for the agent {piece.run.agent!r}", "OTLP")
    piece.allowed = tuple(caller.agents or ())
    return piece


def _decoded(body: bytes, content_type: str, protobuf: type[Message]) -> Any:
    """An `Export`, or the protobuf message that reads like one."""
    if not body:
        return Export()
    if content_type not in (PROTOBUF, JSON):
        raise HTTPException(415, f"Content-Type must be {PROTOBUF} or {JSON}")
    try:
        return protobuf.FromString(body) if content_type == PROTOBUF else decode_json(body)
    except (DecodeError, ValueError, RecursionError) as error:
        raise HTTPException(400, f"not an OTLP request: {error}") from None
