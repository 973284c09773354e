import gzip
import json
from contextlib import nullcontext

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.logs import LogRecord
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from strop import Client
from strop.server import bodies
from strop_schemas.errors import Unreachable
from strop_schemas.json_codec import encode_lines
from tests.support.spans import AGENT, as_protobuf, evaluation, export, raised, span, usage

PROTOBUF, JSON = {"content-type": "application/x-protobuf"}, {"content-type": "application/json; charset=utf-8"}


def tracing(server, **options):
    """One request a span, so the root comes after its children."""
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{server.url}/v1/traces", **options)))
    return provider


def test_json_protobuf_and_gzip_give_the_same_run(lazy_server):
    for number in range(4):
        trace = f"{number + 1:032x}"
        root = span(
            1, None, AGENT | {"strop.run_id": "r", "strop.trace_id": "t"}, trace, **raised("TimeoutError", "slow")
        )
        document = export(span(2, 1, usage(100, 10), trace), root)
        body, headers = (as_protobuf(document), PROTOBUF) if number % 2 else (json.dumps(document).encode(), JSON)
        if number >= 2:
            body, headers = gzip.compress(body), headers | {"content-encoding": "gzip"}
        reply = lazy_server.post("/v1/traces", content=body, headers=headers)
        assert (reply.status_code, reply.content) == (200, b"" if number % 2 else b"{}")
        assert headers["content-type"].startswith(reply.headers["content-type"])
    runs = lazy_server.logged()
    assert runs == [runs[0]] * 4
    assert (runs[0].tokens, runs[0].error) == (110, "TimeoutError: slow")


def test_a_prompt_that_was_cut_inside_a_character_loses_no_run(lazy_server):
    body = json.dumps(export(span(1, None, AGENT | {"gen_ai.input.messages": "cut \ud83d"})))
    assert lazy_server.post("/v1/traces", content=body, headers=JSON).json() == {}
    assert len(lazy_server.logged()) == 1


def test_empty_requests_and_other_signals_get_200(lazy_server):
    for path in ("traces", "logs", "metrics"):
        for body, headers in [(b"", PROTOBUF), (b"{}", JSON), (b"", JSON)]:
            assert lazy_server.post(f"/v1/{path}", content=body, headers=headers).status_code == 200
    ordinary = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": "hello"}}]}]}]}
    assert lazy_server.post("/v1/logs", json=ordinary).json() == {}
    assert lazy_server.post("/v1/logs?evaluation=other", json=evaluation(1, 9.0)).json() == {}
    assert lazy_server.logged() == []


def test_partial_success_counts_and_names_what_was_rejected(lazy_server):
    document = export(span(1, None, AGENT), span(2, None, AGENT | {"strop.score": 7}))
    assert lazy_server.post("/v1/traces", json=document).json()["partialSuccess"]["rejectedSpans"] == "1"
    reply = lazy_server.post("/v1/traces", content=as_protobuf(document), headers=PROTOBUF)
    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.error_message.startswith("score")
    assert lazy_server.post("/v1/logs", json=evaluation(1, 9.0)).json()["partialSuccess"]["rejectedLogRecords"] == "1"
    assert sum(not hasattr(it, "cause") for it in lazy_server.logged()) == 1


def test_bad_and_large_requests_are_refused_in_their_own_type(lazy_server):
    for body, status in [(b"\xff\xff", 400), (bytes(bodies.BODY_BYTES + 1), 413)]:
        reply = lazy_server.post("/v1/traces", content=body, headers=PROTOBUF)
        assert (reply.status_code, bool(Status.FromString(reply.content).message)) == (status, True)
    for body in (b"{", b'{"resourceSpans": 3}', b'{"x":' * 100_000):
        reply = lazy_server.post("/v1/traces", content=body, headers=JSON)
        assert (reply.status_code, reply.json()["message"][:19]) == (400, "not an OTLP request")
    assert lazy_server.post("/v1/traces", content=b"{}", headers={"content-type": "text/plain"}).status_code == 415


def test_a_stock_exporter_sends_again_after_an_outage(lazy_server, monkeypatch):
    log, outages = lazy_server.store.log, [Unreachable("Kafka does not answer")]
    append = log.append

    def away_once(events):
        if outages:
            raise outages.pop()
        return append(events)

    monkeypatch.setattr(log, "append", away_once)
    provider = tracing(lazy_server, compression=Compression.Gzip, headers=lazy_server.bearer("reporter"))
    provider.get_tracer("test").start_span("run", attributes=AGENT).end()
    assert (outages, [run.agent for run in lazy_server.logged()]) == ([], ["support"])


def test_a_score_from_the_sdk_joins_a_run_that_ends_after_it(server):
    tracer, logs = tracing(server).get_tracer("test"), LoggerProvider(shutdown_on_exit=False)
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{server.url}/v1/logs")))
    with (
        tracer.start_as_current_span("run", attributes=AGENT),
        tracer.start_as_current_span("chat", attributes=usage(9, 1)),
    ):
        values = {"gen_ai.evaluation.score.value": 0.75}
        logs.get_logger("test").emit(LogRecord(event_name="gen_ai.evaluation.result", attributes=values))
    assert server.sql("SELECT agent, tokens, score FROM runs") == [{"agent": "support", "tokens": 10, "score": 0.75}]


def test_a_pydantic_ai_agent_gives_its_runs_and_none_of_its_text(lazy_server, embedded_home):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.test import TestModel

    agent = Agent(TestModel(custom_output_text="PRIVATE answer"), name="refunds", instructions="PRIVATE instructions")
    agent.instrument = InstrumentationSettings(tracer_provider=tracing(lazy_server))
    outcomes = [ModelRetry("try again"), None, ConnectionError("the bank is away")]

    @agent.tool_plain
    def refund():
        if outcome := outcomes.pop(0):
            raise outcome
        return "PRIVATE result"

    result = agent.run_sync("PRIVATE prompt", metadata={"strop.task": "refund-17"})
    with pytest.raises(ConnectionError):
        agent.run_sync("PRIVATE prompt")
    good, bad = lazy_server.logged()
    assert (good.agent, good.success, good.task, good.tokens) == (
        "refunds",
        True,
        "refund-17",
        result.usage.total_tokens,
    )
    assert (bad.success, bad.error) == (False, "ConnectionError: the bank is away")
    held = b"".join(path.read_bytes() for path in embedded_home.glob("otlp.sqlite*"))
    assert b"refunds" in held
    assert b"PRIVATE" not in held + encode_lines([good, bad])


def test_a_confined_token_reports_only_its_own_agents(lazy_server):
    headers = {"authorization": f"Bearer {lazy_server.token('reporter', agents=['support'])}"}
    chain = span(1, None, {"openinference.span.kind": "CHAIN"}, "ab" * 16)
    document = export(span(1, None, AGENT), span(2, 1, AGENT | {"gen_ai.agent.name": "billing"}), chain)
    assert (
        lazy_server.post("/v1/traces", json=document, headers=headers).json()["partialSuccess"]["rejectedSpans"] == "1"
    )
    assert sorted(it.agent for it in lazy_server.logged()) == ["", "", "support"]


@pytest.mark.parametrize("is_inside", [False, True])
def test_the_client_beside_a_tracer_gives_one_run(lazy_server, is_inside):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.test import TestModel

    provider, failures = tracing(lazy_server), [ModelRetry("the database is away")]
    agent = Agent(TestModel(), name="refunds")
    agent.instrument = InstrumentationSettings(tracer_provider=provider)

    @agent.tool_plain
    def refund():
        if failures:
            raise failures.pop()

    outer = provider.get_tracer("test").start_as_current_span("agent", attributes=AGENT) if is_inside else nullcontext()
    with Client("support", url=lazy_server.url) as client, outer, client.run("t1") as run:
        run.assign("a")
        result = agent.run_sync("hello")
    (logged,) = lazy_server.logged()
    assert (logged.run_id, logged.task, logged.strategy) == (run.run_id, "t1", "a")
    assert (logged.tokens, len(logged.trace_id)) == (result.usage.total_tokens, 32)
    assert [step.tool for step in logged.failed_steps] == ["refund"]
