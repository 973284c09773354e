import msgspec
import pytest

from strop.importers.otlp import held_traces
from strop.importers.otlp.files import read_otlp
from strop.importers.otlp.held_traces import KEPT_SECONDS, WHOLE_AFTER_SECONDS, HeldTraces
from strop.importers.otlp.messages import Export
from strop.importers.otlp.pieces import read_evaluations, read_spans
from strop_schemas.errors import Unreachable
from tests.support.spans import AGENT, CHAIN, evaluation, export, run_id, span, usage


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
    assert [(it.agent, it.run_id, it.score) for it in receiver.events if it.score] == [("support", run_id(1), 0.25)]


def test_a_score_for_a_forgotten_trace_joins_by_its_agent_or_is_rejected(receiver):
    receiver.post(export(span(1, None, AGENT)))
    receiver.pass_time(KEPT_SECONDS)
    receiver.post(evaluation(1, 0.5, {"gen_ai.agent.name": "support"}))
    receiver.post(evaluation(1, 0.6))
    assert (receiver.events[-1].run_id, receiver.events[-1].score) == (run_id(1), 0.5)
    receiver.pass_time(WHOLE_AFTER_SECONDS)
    assert len({it.event_id for it in receiver.events[1:] if it.type == "run_scored"}) == 1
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
    assert [run.tokens for run in receiver.events] == [10]
