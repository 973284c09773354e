"""The workload's runs as an OpenTelemetry SDK would export them, in OTLP's JSON and in protobuf."""

import base64
import json
import random
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.workload import Fields

# The SDKs' default. A trace is often cut in two by it.
SPANS_A_REQUEST = 512

_IDS = ("traceId", "spanId", "parentSpanId")
_RESOURCE = {"service.name": "bench", "telemetry.sdk.language": "python", "telemetry.sdk.name": "opentelemetry"}
_MESSAGES = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Where is my order? " * 25}]}])


def _attributes(values: Fields) -> list[Fields]:
    return [
        {"key": key, "value": {"intValue": str(it)} if isinstance(it, int) else {"stringValue": it}}
        for key, it in values.items()
    ]


def _steps(run: Fields) -> list[tuple[str, Fields]]:
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.response.model": "gpt-4o-mini-2024-07-18",
        "gen_ai.response.id": f"chatcmpl-{run['run_id']}",
        "gen_ai.usage.input_tokens": run["tokens"] // 2,
        "gen_ai.usage.output_tokens": 40,
        "gen_ai.input.messages": _MESSAGES,
        "gen_ai.output.messages": _MESSAGES,
        "server.address": "api.example.com",
    }
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_order", "gen_ai.tool.call.id": "call_1"}
    return [("chat gpt-4o-mini", chat), ("execute_tool find_order", tool), ("chat gpt-4o-mini", chat)]


def _spans(run: Fields, with_steps: bool) -> Iterator[Fields]:
    """In the order in which they end, so the agent's comes last."""
    rng = random.Random(run["run_id"])
    trace_id, root_id = rng.randbytes(16).hex(), rng.randbytes(8).hex()
    start, length = int(datetime.fromisoformat(run["timestamp"]).timestamp()) * 10**9, run["duration_ms"] * 10**6

    def span(span_id: str, name: str, attributes: Fields, begins: int, lasts: int) -> Fields:
        times = {"startTimeUnixNano": str(begins), "endTimeUnixNano": str(begins + lasts)}
        return {"traceId": trace_id, "spanId": span_id, "name": name, "attributes": _attributes(attributes), **times}

    for number, (name, attributes) in enumerate(_steps(run) if with_steps else ()):
        step = span(rng.randbytes(8).hex(), name, attributes, start + number * length // 3, length // 4)
        yield step | {"parentSpanId": root_id}
    own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": run["agent"]}
    own |= {} if with_steps else {"gen_ai.usage.input_tokens": run["tokens"]}
    status = {} if run["success"] else {"status": {"code": 2, "message": run["error"]}}
    yield span(root_id, f"invoke_agent {run['agent']}", own, start, length) | status


def exports(runs: Iterable[Fields], with_steps: bool) -> Iterator[Fields]:
    """A span for each run. With steps, also two model calls that hold their prompts, and a tool call."""
    spans = (span for run in runs for span in _spans(run, with_steps))
    while batch := list(islice(spans, SPANS_A_REQUEST)):
        scope = {"scope": {"name": "bench"}, "spans": batch}
        yield {"resourceSpans": [{"resource": {"attributes": _attributes(_RESOURCE)}, "scopeSpans": [scope]}]}


def as_protobuf(export: Fields) -> bytes:
    """Changes the export: protobuf's own JSON has ids in base64, where OTLP's has hex."""
    for span in export["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {name: base64.b64encode(bytes.fromhex(span[name])).decode() for name in _IDS if name in span}
    return ParseDict(export, ExportTraceServiceRequest()).SerializeToString()
