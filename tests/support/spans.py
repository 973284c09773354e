"""OTLP JSON, written the way the specification spells it."""

import base64
import copy

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

TRACE = "5b8efff798038103d269b633813fc60c"
START = 1_777_000_000 * 10**9
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
CHAIN = {"openinference.span.kind": "CHAIN"}


def attributes(values):
    kinds = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    return [
        {"key": key, "value": {kinds[type(value)]: str(value) if type(value) is int else value}}
        for key, value in values.items()
    ]


def span(number, parent=None, values=(), trace=TRACE, **fields):
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(START),
        "endTimeUnixNano": START + 1_500_000_000,
        "attributes": attributes(dict(values)),
    } | fields


def usage(given, made):
    return {"gen_ai.usage.input_tokens": given, "gen_ai.usage.output_tokens": made}


def event(name, values):
    return {"name": name, "attributes": attributes(values)}


def raised(kind, message, code=2):
    exception = event("exception", {"exception.type": kind, "exception.message": message})
    return {"status": {"code": code}, "events": [exception]}


def export(*spans, service="shop"):
    resource = {"attributes": attributes({"service.name": service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def evaluation(number, score, values=(), trace=TRACE):
    scored = {"gen_ai.evaluation.score.label" if type(score) is str else "gen_ai.evaluation.score.value": score}
    record = {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "eventName": "gen_ai.evaluation.result",
        "timeUnixNano": str(START),
        "attributes": attributes({"gen_ai.evaluation.name": "quality"} | scored | dict(values)),
    }
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


def run_id(number, trace=TRACE):
    return f"{trace}-{number:016x}"


def with_base64_ids(document):
    """As protobuf's own JSON mapping has them."""
    document = copy.deepcopy(document)
    for it in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for name in ("traceId", "spanId", "parentSpanId"):
            it[name] = base64.b64encode(bytes.fromhex(it[name])).decode()
    return document


def as_protobuf(document):
    return ParseDict(with_base64_ids(document), ExportTraceServiceRequest()).SerializeToString()
