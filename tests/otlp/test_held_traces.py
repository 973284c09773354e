import json
import sqlite3
from contextlib import closing

import msgspec
import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from strop.app.traces import forget
from strop.importers.otlp import held_traces
from strop.importers.otlp.files import read_otlp
from strop.importers.otlp.held_traces import KEPT_SECONDS, WHOLE_AFTER_SECONDS, HeldTraces
from strop.importers.otlp.messages import Export
from strop.importers.otlp.reading import read_evaluations, read_message, read_spans
from strop_schemas.errors import Unreachable
from tests.support.spans import AGENT, CHAIN, TRACE, as_protobuf, evaluation, export, run_id, span, usage

OTHER_TRACE = "ab" * 16


class Receiver:
    def __init__(self, path):
        self.path, self.events, self.now, self.is_away = path, [], 0, False
        self.traces = HeldTraces(path, self.append, lambda: self.now)

    def append(self, events):
        if self.is_away:
            raise Unreachable("the log is away")
        self.events += events

    def post(self, document):
        request = msgspec.convert(document, Export, strict=False)
        self.traces.add([*read_spans(request, None, "test"), *read_evaluations(request, None, "test")])

    def restart(self):
        self.traces.close()
        self.traces = HeldTraces(self.path, self.append, lambda: self.now)

    def pass_time(self, seconds):
        self.now += seconds + 1
        self.traces.sweep()


@pytest.fixture
def receiver(tmp_path):
    receiver = Receiver(tmp_path / "otlp.sqlite")
    yield receiver
    receiver.traces.close()


def test_spans_one_a_request_with_restarts_and_resends_give_the_files_run(receiver):
    spans = [span(5, 3, usage(100, 10)), span(4, 3, usage(200, 20)), span(3, 2, CHAIN), span(2, 1, CHAIN), span(1)]
    for it in spans:
        assert not receiver.events
        receiver.post(export(it))
        receiver.restart()
        receiver.post(export(it))
    receiver.pass_time(KEPT_SECONDS)
    assert receiver.events == list(read_otlp([export(*spans)], None, "file"))
    assert [(run.run_id, run.tokens) for run in receiver.events] == [(run_id(2), 330)]


def test_two_servers_on_one_file_see_each_others_spans(receiver):
    other = Receiver(receiver.path)
    for trace in (TRACE, OTHER_TRACE):
        receiver.post(export(span(2, 1, usage(100, 10), trace)))
        other.post(export(span(3, 1, usage(200, 20), trace)))
        receiver.post(export(span(1, None, AGENT, trace)))
        # Emptied, the table must not number its rows from the start again.
        other.pass_time(KEPT_SECONDS)
    other.traces.close()
    assert [run.tokens for run in receiver.events] == [330, 330]


def test_a_request_that_failed_leaves_nothing_behind_so_its_resend_counts(receiver):
    receiver.post(export(span(2, 1, usage(100, 10))))
    receiver.is_away = True
    with pytest.raises(Unreachable):
        receiver.post(export(span(1, None, AGENT)))
    receiver.is_away = False
    receiver.post(export(span(1, None, AGENT)))
    assert [run.tokens for run in receiver.events] == [110]


def test_an_agent_span_or_a_chain_with_a_remote_parent_waits_for_nothing(receiver):
    receiver.post(export(span(2, 1, AGENT), span(4, 3, CHAIN, flags=0x301)))
    assert [run.run_id for run in receiver.events] == [run_id(2), run_id(4)]


def test_a_chain_whose_parent_never_comes_counts_after_the_wait(receiver):
    receiver.post(export(span(2, 1, CHAIN), span(3, 2, CHAIN)))
    receiver.pass_time(WHOLE_AFTER_SECONDS - 2)
    assert not receiver.events
    receiver.pass_time(1)
    assert [run.run_id for run in receiver.events] == [run_id(2)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_score_joins_before_or_after_its_run(receiver, order):
    for document in [evaluation(2, 0.25), export(span(2, 1), span(1, None, AGENT))][::order]:
        receiver.post(document)
        receiver.restart()
    receiver.pass_time(KEPT_SECONDS)
    assert [(it.agent, it.run_id, it.score) for it in receiver.events if it.score] == [("support", run_id(1), 0.25)] * 2


def test_a_score_for_a_forgotten_trace_joins_by_its_agent_or_is_rejected(receiver):
    receiver.post(export(span(1, None, AGENT)))
    receiver.pass_time(KEPT_SECONDS)
    receiver.post(evaluation(1, 0.5, {"gen_ai.agent.name": "support"}))
    receiver.post(evaluation(1, 0.6))
    assert (receiver.events[-1].run_id, receiver.events[-1].score) == (run_id(1), 0.5)
    receiver.pass_time(WHOLE_AFTER_SECONDS)
    assert len({it.event_id for it in receiver.events[1:] if it.type == "run_scored" and not it.name}) == 1
    assert ["no run is known" in it.cause for it in receiver.events[1:] if it.type == "rejected"] == [True]


def test_the_oldest_traces_go_first_and_their_waiting_chains_count(receiver, monkeypatch):
    monkeypatch.setattr(held_traces, "KEPT_SPANS", 4)
    traces = [f"{number:032x}" for number in range(1, 6)]
    for trace in traces:
        receiver.post(export(span(2, 1, CHAIN, trace=trace), span(3, 2, usage(1, 1), trace=trace)))
        receiver.pass_time(0)
    assert [(run.run_id, run.tokens) for run in receiver.events] == [(run_id(2, it), 2) for it in traces[:3]]


def test_an_endless_trace_keeps_only_its_newest_spans(receiver, monkeypatch):
    monkeypatch.setattr(held_traces, "SPANS_A_TRACE", 10)
    for number in range(2, 40):
        receiver.post(export(span(number, 1, usage(1, 0))))
    receiver.post(export(span(1, None, AGENT)))
    assert [run.tokens for run in receiver.events] in ([8], [9], [10])


CHAT = {"gen_ai.operation.name": "chat"} | usage(100, 10)


def test_model_calls_are_one_run_when_their_root_comes_or_never_does(receiver):
    for trace in (TRACE, OTHER_TRACE):
        receiver.post(export(span(2, 1, CHAT, trace, name="chat"), span(3, 1, CHAT, trace, name="chat")))
    receiver.post(export(span(1)))
    assert [(run.run_id, run.tokens) for run in receiver.events] == [(run_id(1), 220)]
    receiver.pass_time(WHOLE_AFTER_SECONDS)
    assert [(run.run_id, run.tokens) for run in receiver.events[1:]] == [(run_id(1, OTHER_TRACE), 220)]


def test_traces_without_a_run_are_counted_soon_and_then_hourly(receiver):
    def post(*numbers):
        receiver.post(export(*(span(1, trace=f"{number:032x}", name="GET /health") for number in numbers)))
        receiver.pass_time(held_traces.RUNLESS_AFTER_SECONDS)

    post(1, 2)
    post(3)
    post(4, 5)
    assert [it.cause[:28] for it in receiver.events] == ["2 traces of shop gave no run"]
    receiver.pass_time(held_traces.RUNLESS_REPORT_SECONDS)
    assert [it.cause[:8] for it in receiver.events] == ["2 traces", "3 traces"]


def test_an_erased_trace_leaves_the_disk(receiver):
    receiver.post(
        export(span(1, None, AGENT | {"strop.context.customer": "quokka"}), span(1, None, AGENT, OTHER_TRACE))
    )
    assert forget(receiver.path, lambda stored: b"quokka" in stored, ()) == 1
    stored = b"".join(path.read_bytes() for path in receiver.path.parent.iterdir())
    assert b"quokka" not in stored and OTHER_TRACE.encode() in stored


def test_spans_that_the_first_release_held_still_count(tmp_path):
    with closing(sqlite3.connect(tmp_path / "otlp.sqlite")) as db, db:
        db.execute("CREATE TABLE pieces (trace_id TEXT, key TEXT, is_open INTEGER, body BLOB)")
        db.execute("CREATE TABLE traces (trace_id TEXT, seen_at REAL, is_open INTEGER, size INTEGER)")
        old = {"type": "Step", "trace_id": TRACE, "key": f"{2:016x}", "parent": f"{1:016x}", "tokens": 110.0}
        db.execute("INSERT INTO pieces VALUES (?, ?, 0, ?)", (TRACE, old["key"], msgspec.msgpack.encode(old)))
        db.execute("INSERT INTO traces VALUES (?, 0, 0, 1)", (TRACE,))
    receiver = Receiver(tmp_path / "otlp.sqlite")
    receiver.post(export(span(1, None, AGENT)))
    receiver.traces.close()
    assert [run.tokens for run in receiver.events] == [110]


def test_a_kafka_message_is_protobuf_or_json_or_a_rejection():
    document = export(span(1, None, AGENT))
    assert read_message(as_protobuf(document), "topic") == read_message(json.dumps(document).encode(), "topic")
    logs = ExportLogsServiceRequest()
    record = logs.resource_logs.add().scope_logs.add().log_records.add(time_unix_nano=1, trace_id=b"t" * 16)
    record.span_id, record.event_name = b"s" * 8, "gen_ai.evaluation.result"
    record.attributes.add(key="gen_ai.evaluation.score.value").value.double_value = 0.5
    assert [piece.score for piece in read_message(logs.SerializeToString(), "topic")] == [0.5]
    assert "not OTLP" in read_message(b"\xff\xff", "topic")[0].cause
    (rejection,) = read_message(b'{"resourceSpans": "PRIVATE', "topic")
    assert "not OTLP" in rejection.cause and "PRIVATE" not in rejection.raw


def test_model_calls_in_a_chain_that_is_no_run_still_count_without_their_root(receiver):
    receiver.post(export(span(2, 1, {"traceloop.span.kind": "task"}), span(3, 2, CHAIN), span(4, 3, CHAT)))
    receiver.pass_time(WHOLE_AFTER_SECONDS)
    assert [run.tokens for run in receiver.events] == [110]
