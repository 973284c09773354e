import json
import logging
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from strop_schemas.errors import StropError
from strop_streams import health
from strop_streams.settings import Settings
from tests.support.cluster import administer, wait_until
from tests.support.server import log_lines, metric_in, running, serving
from tests.support.spans import AGENT, export, span, usage

RUN = {"agent": "a", "success": True}
FAILURES = [{"agent": "a", "run_id": str(it), "success": False, "error": "Timeout after 30s"} for it in range(10)]
START = {"type": "experiment_started", "agent": "a", "experiment": "e1", "baseline": "x", "strategies": ["x", "y"]}


def test_metrics_count_what_was_posted_folded_and_decided(server):
    expected = {
        'strop_received_total{kind="event",outcome="accepted"}': 11,
        'strop_received_total{kind="event",outcome="rejected"}': 1,
        'strop_http_requests_total{route="/v1/events",status="200"}': 1,
        'strop_write_seconds_count{writer="events"}': 1,
        'strop_events_folded_total{outcome="duplicate"}': 1,
        'strop_events_folded_total{outcome="rejected"}': 1,
    }
    commits = 'strop_commit_seconds_count{step="rows"}'
    before = server.get("/metrics").text
    server.post("/v1/events", json=[*FAILURES, FAILURES[0], {}])
    server.store.learn()
    after = server.get("/metrics").text
    assert {series: metric_in(after, series) - metric_in(before, series) for series in expected} == expected
    assert metric_in(after, commits) > metric_in(before, commits)


def test_decisions_are_counted_whoever_made_them_and_a_confined_token_sees_only_its_own(strop):
    series = 'strop_decisions_total{kind="experiment_started"}'
    strop.ingest([START])
    with serving() as server:
        wait_until(lambda: server.metric(series) == 1)
        server.post("/v1/events", json=START | {"agent": "b"}, headers=server.bearer("operator")).raise_for_status()
        wait_until(lambda: server.metric(series) == 2)
        text = server.get("/metrics", headers={"authorization": f"Bearer {server.token('viewer', agents=['b*'])}"}).text
    assert metric_in(text, series) == 1
    assert {line.partition("{")[0] for line in text.splitlines() if line[0] != "#"} == {"strop_decisions_total"}


def test_lag_and_readiness_follow_the_log(lazy_server):
    def away():
        raise StropError("the disk is gone")

    lazy_server.post("/v1/events", json=[RUN] * 7)
    wait_until(lambda: lazy_server.metric("strop_lag_events") == 7 and lazy_server.get("/readyz").is_success)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy_server.store.log, "ends", away)
        wait_until(lambda: lazy_server.get("/readyz").status_code == 503)
        assert lazy_server.get("/readyz").json()["parts"]["log"] is False
        assert (lazy_server.get("/healthz").status_code, lazy_server.metric('strop_up{part="log"}')) == (200, 0)
    wait_until(lambda: lazy_server.get("/readyz").is_success)


def test_a_part_outlives_its_errors_and_logs_each_cause_once(monkeypatch, caplog):
    monkeypatch.setattr(health, "_RETRY_SECONDS", 0)
    part, stop, errors = health.Part("test"), threading.Event(), [StropError("away")] * 3 + [KeyError("bug")]

    def work():
        if errors:
            raise errors.pop(0)
        stop.set()

    with caplog.at_level(logging.ERROR):
        part.keep_running(work, stop).join()
    logged = [(it.getMessage(), bool(it.exc_info)) for it in caplog.records]
    assert logged == [("away; trying again", False), ("'bug'; trying again", True)]


def test_the_server_closes_cycles(strop):
    strop.ingest([RUN])
    with serving() as server:
        wait_until(lambda: any(getattr(it, "type", None) == "tick" for it in server.logged()))


def test_sigterm_finishes_a_post_answers_a_waiting_client_and_keeps_held_spans(tmp_path):
    with running(tmp_path / "log", "serve", "--port", "0") as (process, url), ThreadPoolExecutor(1) as pool:
        httpx.post(f"{url}/v1/traces", json=export(span(2, 1, usage(100, 10)))).raise_for_status()
        body = json.dumps(RUN).encode()
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as slow:
            slow.sendall(b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body))
            waiting = pool.submit(httpx.get, f"{url}/v1/decisions?agent=b&wait=60", timeout=50)
            wait_until(lambda: metric_in(httpx.get(f"{url}/metrics").text, "strop_waiting_clients"))
            process.send_signal(signal.SIGTERM)
            assert waiting.result().json()["decisions"] == []
            slow.sendall(body)
            assert slow.recv(100).startswith(b"HTTP/1.1 200")
        assert process.wait(60) == 0
    assert [(it["level"], "time" in it) for it in log_lines(tmp_path / "log")] == [("INFO", True)] * 2
    with serving() as server:
        server.post("/v1/traces", json=export(span(1, None, AGENT)))
        assert [row["tokens"] for row in server.sql("SELECT tokens FROM runs ORDER BY agent")] == [None, 110]


def check_worker(url, post):
    post()
    wait_until(
        lambda: metric_in(httpx.get(f"{url}/metrics").text, 'strop_events_folded_total{outcome="accepted"}') >= 10
    )
    wait_until(lambda: httpx.get(f"{url}/readyz").json() == {"ready": True, "parts": {"log": True, "fold": True}})
    assert url.startswith("http://127.0.0.1:")
    assert httpx.get(f"{url}/healthz").status_code == 200
    assert httpx.get(f"{url}/metrics", headers={"host": "rebound.example"}).status_code == 403


def test_an_embedded_worker_serves_metrics(tmp_path, lazy_server):
    with running(tmp_path / "log", "worker", "--metrics-port", "0") as (process, url):
        check_worker(url, lambda: lazy_server.post("/v1/events", json=FAILURES))
        process.terminate()
        assert process.wait(60) == 0


def test_posts_reach_a_worker_and_its_decisions_come_back_on_kafka(cluster, tmp_path, monkeypatch):
    with serving() as server, running(tmp_path / "log", "worker", "--metrics-port", "0") as (process, url):
        check_worker(url, lambda: server.post("/v1/events", json=[*FAILURES, {}]).raise_for_status())
        page = server.get("/v1/decisions?wait=50").json()
        assert page["decisions"][0]["kind"] == "pattern_detected"
        operator = server.bearer("operator", "maria")
        server.post("/v1/events", json=START, headers=operator).raise_for_status()
        started = server.get("/v1/decisions", params={"after": page["cursor"], "wait": 50}).json()["decisions"][0]
        assert started["kind"] == "experiment_started"
        assert server.get("/v1/assignment?agent=a").json()["log"]["experiment"] == "e1"
        server.post("/v1/traces", json=export(span(1, None, AGENT))).raise_for_status()
        assert server.sql("SELECT count() AS runs FROM runs") == [{"runs": 11}]
        assert server.sql("SELECT cause FROM rejected_events") == [{"cause": "agent is missing; success is missing"}]
        process.terminate()
        assert process.wait(60) == 0
    assert {it["level"] for it in log_lines(tmp_path / "log")} == {"INFO"}
    monkeypatch.delenv("STROP_OPERATOR_KEY")
    with serving() as keyless:
        reply = keyless.post("/v1/events", json=[START, RUN], headers=operator).json()
        assert (reply["accepted"], "STROP_OPERATOR_KEY" in reply["rejected"][0]["cause"]) == (1, True)


def test_traces_from_the_collectors_topic_become_runs(cluster, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with provider.get_tracer("test").start_as_current_span("invoke_agent", attributes=AGENT):
        pass
    values = [
        encode_spans(exporter.get_finished_spans()).SerializeToString(),
        b"\xff no trace",
        json.dumps(export(span(2, 1, usage(100, 10)))).encode(),
        json.dumps(export(span(1, None, AGENT))).encode(),
    ]
    topic = f"{os.environ['STROP_TOPIC_PREFIX']}_spans"
    monkeypatch.setenv("STROP_OTLP_TOPICS", topic)
    administer(Settings.from_environment(), "create_topics", NewTopic(topic, 1))
    producer = Producer({"bootstrap.servers": os.environ["STROP_KAFKA"]})
    for value in values:
        producer.produce(topic, value)
    assert producer.flush(60) == 0
    cluster.start_worker()
    with serving():
        wait_until(lambda: len(cluster.sql("SELECT 1 FROM runs UNION ALL SELECT 1 FROM rejected_events")) == 3)
    assert [row["tokens"] for row in cluster.sql("SELECT tokens FROM runs ORDER BY tokens")] == [110, None]
    assert f"{topic} 0:1" in cluster.sql("SELECT origin FROM rejected_events")[0]["origin"]
