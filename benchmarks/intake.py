"""`strop serve` on the embedded store: what a run costs it over HTTP and over OTLP, learning included."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import workload
from benchmarks.measure import Bench, Process, new_bench, show
from strop.server.listening import listen, url_of
from strop_streams.store import open_store

_RUNS_A_REQUEST = 500


@contextmanager
def serving(bench: Bench) -> Iterator[tuple[httpx.Client, Process]]:
    """A caller that wants the server's cost stops it itself."""
    with listen("127.0.0.1", 0) as free:
        address, port = url_of(free), free.getsockname()[1]
    server = bench.start("serve", "--port", port)
    with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        try:
            while server.is_running() and not _answers(client):
                time.sleep(0.1)
            yield client, server
        finally:
            if server.popen.returncode is None:
                server.stop()


def _answers(client: httpx.Client) -> bool:
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False


def _as_json(runs: list[workload.Fields]) -> tuple[str, bytes, str]:
    return "/v1/events", json.dumps(runs).encode(), "application/json"


def _as_otlp(runs: list[workload.Fields]) -> tuple[str, bytes, str]:
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for run in runs:
        ids = bytes.fromhex(run["run_id"]) * 2
        span = spans.add(trace_id=ids[:16], span_id=ids[16:], name="invoke_agent", start_time_unix_nano=10**18)
        span.end_time_unix_nano = 10**18 + run["duration_ms"] * 10**6
        span.attributes.add(key="gen_ai.operation.name").value.string_value = "invoke_agent"
        span.attributes.add(key="gen_ai.agent.name").value.string_value = run["agent"]
        span.attributes.add(key="gen_ai.usage.input_tokens").value.int_value = run["tokens"]
        if not run["success"]:
            span.status.code, span.status.message = span.status.STATUS_CODE_ERROR, run["error"]
    return "/v1/traces", request.SerializeToString(), "application/x-protobuf"


def main(count: int) -> None:
    show(f"strop serve, {count:,} runs, {_RUNS_A_REQUEST} a request", "runs a CPU-second", "peak MB")
    for name, encode in (("JSON", _as_json), ("OTLP protobuf", _as_otlp)):
        runs = workload.runs(count, workload.Shape(randomised=False))
        with new_bench() as bench, serving(bench) as (client, server):
            while batch := list(islice(runs, _RUNS_A_REQUEST)):
                path, body, content_type = encode(batch)
                client.post(path, content=body, headers={"content-type": content_type}).raise_for_status()
            with open_store(bench.settings) as store:
                while store.log.learned() != store.log.ends():
                    time.sleep(0.1)
                cost = server.stop()
                assert store.query("SELECT count() AS runs FROM runs") == [{"runs": count}]
        show(name, f"{count / cost.cpu_seconds:,.0f}", f"{cost.peak_mb:,.0f}")
