import json
import random
import traceback

import pytest

from strop.importers.otlp import files
from strop.importers.otlp.files import is_otlp, read_otlp
from strop_schemas.json_codec import encode_lines
from strop_schemas.run import FailedStep
from tests.support.spans import (
    AGENT,
    CHAIN,
    START,
    TRACE,
    evaluation,
    event,
    export,
    raised,
    run_id,
    span,
    usage,
    with_base64_ids,
)


def read(*documents, agent=None):
    return list(read_otlp(documents, agent, "traces.json"))


def only_run(*spans, agent=None, service="shop"):
    (run,) = read(export(*spans, service=service), agent=agent)
    return run


def test_an_agent_span_is_a_run():
    run = only_run(span(1, None, AGENT | {"gen_ai.request.model": "m1", "gen_ai.agent.version": "v7"}))
    assert (run.agent, run.run_id, run.success, run.duration_ms) == ("support", run_id(1), True, 1500)
    assert (run.revision, run.context, run.tokens) == ("v7", {"model": "m1"}, None)
    assert run.timestamp.isoformat() == "2026-04-24T03:06:41.500000+00:00"


@pytest.mark.parametrize(
    "values",
    [{"gen_ai.operation.name": "invoke_workflow"}, {"openinference.span.kind": "AGENT"}, {"strop.success": True}],
)
def test_other_kinds_of_run(values):
    assert only_run(span(1), span(2, 1, values), span(3, 2, {"gen_ai.operation.name": "chat"})).run_id == run_id(2)


def test_only_the_outermost_chain_is_a_run_even_below_a_plain_span():
    assert only_run(span(1), span(2, 1, CHAIN), span(3, 2), span(4, 3, CHAIN)).run_id == run_id(2)


def test_a_chain_whose_parent_is_missing_still_lies_in_the_root_chain():
    assert only_run(span(1, None, CHAIN), span(3, 2, CHAIN)).run_id == run_id(1)


def test_a_graph_node_named_agent_is_a_step():
    node = {"openinference.span.kind": "AGENT", "metadata": json.dumps({"langgraph_node": "agent"})}
    assert only_run(span(1, None, CHAIN), span(2, 1, node), span(3, 1, node)).run_id == run_id(1)


def test_a_delegate_is_a_run_of_its_own_and_counts_in_its_callers_tokens():
    delegate = AGENT | {"gen_ai.agent.name": "search"}
    runs = read(export(span(1, None, AGENT), span(2, 1, usage(5, 1)), span(3, 1, delegate), span(4, 3, usage(30, 3))))
    assert {run.agent: run.tokens for run in runs} == {"support": 39, "search": 33}


def test_a_gateways_view_of_a_run_is_no_second_run_unless_it_saw_a_failure():
    gateway = AGENT | {"gen_ai.agent.name": "Support"}
    assert only_run(span(1, None, gateway, kind=2), span(2, 1, AGENT)).run_id == run_id(2)
    assert only_run(span(1, None, gateway, kind=3)).run_id == run_id(1)
    assert len(read(export(span(1, None, gateway, kind=3, **raised("Timeout", "")), span(2, 1, AGENT)))) == 2


def test_the_agents_name_falls_back_in_order():
    chain = span(1, None, CHAIN)
    assert only_run(span(1, None, AGENT), agent="given").agent == "support"
    assert only_run(chain, agent="given").agent == "given"
    assert only_run(chain).agent == "shop"
    assert only_run(chain, service="unknown_service:python").agent == "span 1"


@pytest.mark.parametrize(
    "repeated",
    [{}, usage(300, 30), {"gen_ai.aggregated_usage.input_tokens": 300, "gen_ai.aggregated_usage.output_tokens": 30}],
)
def test_tokens_that_a_parent_repeats_count_once(repeated):
    assert (
        only_run(span(2, 1, usage(100, 10)), span(3, 1, usage(200, 20)), span(1, None, AGENT | repeated)).tokens == 330
    )


def test_two_instrumentations_of_one_model_call_count_once():
    assert only_run(span(1, None, AGENT), span(2, 1, usage(100, 10)), span(3, 2, usage(100, 10))).tokens == 110


@pytest.mark.parametrize(
    "values",
    [
        usage(100, 10) | {"gen_ai.usage.cache_read.input_tokens": 80, "gen_ai.usage.details.reasoning_tokens": 5},
        {"gen_ai.usage.prompt_tokens": 100, "gen_ai.usage.completion_tokens": 10},
        {"llm.token_count.prompt": 100, "llm.token_count.completion": 10, "llm.token_count.total": 110},
        {"llm.token_count.prompt": 100, "llm.token_count.completion": 10, "llm.token_count.prompt_details.audio": 9},
        usage("100", 10.0) | {"llm.token_count.total": 110},
    ],
)
def test_each_spelling_of_usage_gives_the_total(values):
    assert only_run(span(1, None, AGENT), span(2, 1, values)).tokens == 110


def test_usage_that_is_no_amount_is_ignored():
    assert only_run(span(1, None, AGENT), span(2, 1, usage("many", -4)), span(3, 1, usage("nan", "inf"))).tokens is None


def test_costs_add_up_even_where_a_span_between_is_missing():
    parts = {"gen_ai.usage.input_cost": 0.1, "gen_ai.usage.output_cost": 0.2}
    assert only_run(span(1, None, AGENT), span(2, 1, {"llm.cost.total": 0.5}), span(3, 99, parts)).cost_usd == 0.8


def test_a_retried_tool_under_a_healthy_root_is_a_success():
    run = only_run(span(2, 1, **raised("ToolError", "busy")), span(3, 1), span(1, None, AGENT))
    assert (run.success, run.error) == (True, None)


@pytest.mark.parametrize(
    ("values", "fields", "error"),
    [
        ({}, raised("TimeoutError", "after 30s"), "TimeoutError: after 30s"),
        ({}, raised("TimeoutError", "after 30s", code=0), "TimeoutError: after 30s"),
        ({}, {"status": {"code": "STATUS_CODE_ERROR", "message": "no quota"}}, "no quota"),
        ({"error.type": "429"}, {}, "429"),
        ({}, {"status": {"code": 2}}, None),
    ],
)
def test_failures(values, fields, error):
    run = only_run(span(1, None, AGENT | values, **fields))
    assert (run.success, run.error) == (False, error)


def test_an_exception_that_was_handled_is_no_failure():
    handled = event("exception", {"exception.type": "KeyError", "exception.escaped": "False"})
    assert only_run(span(1, None, AGENT, events=[handled])).success
    assert only_run(span(1, None, AGENT, **raised("KeyError", "x", code=1))).success


@pytest.mark.parametrize(
    "fields",
    [raised("langgraph.errors.GraphInterrupt", "approve?"), {"status": {"code": 2, "message": "GraphInterrupt(())"}}],
)
def test_a_pause_for_approval_is_no_failure(fields):
    run = only_run(span(1, None, CHAIN, **fields))
    assert (run.success, run.error, run.context) == (True, None, {"paused": "true"})


def test_a_feature_flag_names_the_strategy():
    variant = {"feature_flag.result.variant": "b"}
    assert only_run(span(1, None, AGENT | variant)).strategy == "b"
    assert only_run(span(1, None, AGENT, events=[event("feature_flag.evaluation", variant)])).strategy == "b"


def test_strop_attributes_and_metadata_set_any_field():
    own = {"strop.success": False, "strop.weights": '{"a": 0.5, "b": 0.5}', "strop.context.tier": "pro"}
    run = only_run(span(1, None, AGENT | own | {"metadata": json.dumps({"strop.task": "t1", "task": "a prompt"})}))
    assert (run.success, run.task, run.weights, run.context) == (False, "t1", {"a": 0.5, "b": 0.5}, {"tier": "pro"})


def test_a_score_joins_the_run_above_its_span_from_anywhere_in_the_file():
    events = read(evaluation(2, 0.75), export(span(1, None, AGENT), span(2, 1)), evaluation(1, "pass"))
    scores = [(it.agent, it.run_id, it.score, it.name) for it in events if hasattr(it, "event_id")]
    assert scores == [("support", run_id(1), score, name) for score in (0.75, 1) for name in (None, "quality")]


def test_a_score_of_the_whole_trace_joins_its_run_if_there_is_only_one():
    spans = [span(1), span(2, 1, AGENT), span(3, 1, AGENT)]
    assert read(export(*spans[:2]), evaluation(1, 0.5))[0].run_id == run_id(2)
    assert "no run is known" in read(export(*spans), evaluation(1, 0.5))[0].cause


def test_a_score_without_its_trace_needs_an_agent():
    assert read(evaluation(1, 0.5), agent="support")[0].run_id == run_id(1)
    assert "gen_ai.agent.name" in read(evaluation(1, 0.5))[0].cause
    assert "from 0 to 1" in read(evaluation(1, 4.0), agent="support")[0].cause


def test_no_prompt_or_secret_is_kept_even_in_a_rejection():
    prompts = dict.fromkeys(("gen_ai.input.messages", "input.value", "gen_ai.prompt.0.content", "metadata"), "PRIVATE")
    failure = raised("AuthError", "bad key sk-" + "PRIVATE" * 4)
    events = read(
        export(
            span(1, None, AGENT | prompts, **failure),
            span(2, 1, AGENT | prompts | {"strop.score": 7}),
            span(3, 1, prompts, traceId="0" * 32),
        ),
        export(span(4, None, prompts, startTimeUnixNano="PRIVATE")),
        {"prompt": "PRIVATE"},
    )
    assert [getattr(it, "type", "run") for it in events] == ["rejected"] * 4 + ["run"]
    assert len({it.event_id for it in events[:4]}) == 4
    assert b"PRIVATE" not in encode_lines(events)


def test_order_repeats_and_dialects_change_nothing():
    spans = [span(1), span(2, 1, CHAIN), span(3, 2, CHAIN), span(4, 3, usage(7, 1)), span(5, 2, usage(9, 1))]
    expected, whole = read(export(*spans)), export(*spans)
    resource = whole["resourceSpans"][0]["resource"]
    tempo = {"batches": [{"resource": resource, "instrumentationLibrarySpans": [{"spans": spans}]}]}
    for documents in (
        [export(it) for it in random.Random(1).sample(spans * 2, 10)],
        [with_base64_ids(whole)],
        [[whole]],
        [tempo],
        [{"result": whole}, {}, {"resourceMetrics": []}],
    ):
        assert is_otlp(documents[0])
        assert read(*documents) == expected
    assert expected[0].tokens == 18


@pytest.mark.parametrize("value", [{}, [], 3, {"agent": "a"}, {"success": True, "batches": []}, {"trace": "t"}])
def test_events_are_not_taken_for_otlp(value):
    assert not is_otlp(value)


def test_a_deep_trace_and_a_loop_of_parents_end():
    deep = [span(number + 1, number, usage(1, 0)) for number in range(1, 5_000)]
    assert only_run(span(1, None, AGENT), *deep).tokens == 1
    assert only_run(span(1, 2, AGENT), span(2, 1)).run_id == run_id(1)


def test_a_long_file_is_not_held_whole(monkeypatch):
    monkeypatch.setattr(files, "HELD_SPANS", 4)
    documents = (export(span(1, None, AGENT, trace=f"{number:032x}")) for number in range(1, 100))
    assert next(read_otlp(documents, None, "traces.json")).run_id == run_id(1, f"{1:032x}")
    assert len(list(documents)) == 94


def chat(model="m", given=100, made=10, **more):
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": model} | usage(given, made) | more


def test_an_agents_running_total_gives_way_to_its_own_calls_but_not_to_a_delegates():
    assert only_run(span(1, None, AGENT | usage(600, 60)), span(2, 1, chat())).tokens == 110
    delegate = AGENT | {"gen_ai.agent.name": "search"}
    runs = read(export(span(1, None, AGENT | usage(600, 60)), span(2, 1, delegate), span(3, 2, chat())))
    assert {run.agent: run.tokens for run in runs} == {"support": 660, "search": 110}


def test_like_calls_count_once_only_if_two_instrumentors_recorded_them_together():
    def tokens(second):
        return only_run(span(1, None, AGENT), span(2, 1, chat(), name="chat"), second).tokens

    assert tokens(span(3, 1, chat("m-2026"), name="ChatCompletion", startTimeUnixNano=START + 5)) == 110
    assert tokens(span(3, 1, chat(), name="chat")) == 220
    assert tokens(span(3, 1, chat("other"), name="chat other")) == 220
    assert (
        tokens(span(3, 1, chat(), name="ChatCompletion", startTimeUnixNano=START + 5, endTimeUnixNano=START * 2)) == 220
    )


def test_a_second_instrumentors_call_in_a_trace_of_its_own_is_no_run():
    stray = span(3, None, chat(), "ab" * 16, startTimeUnixNano=START + 5)
    assert only_run(span(1, None, AGENT), span(2, 1, chat()), stray).run_id == run_id(1)
    assert only_run(stray).tokens == 110


def test_thinking_that_is_only_in_the_total_counts_and_is_priced_as_output():
    run = only_run(span(1, None, chat("gpt-4o", 100, 50, **{"gen_ai.usage.total_tokens": 950})))
    assert (run.tokens, run.cost_usd) == (950, only_run(span(1, None, chat("gpt-4o", 100, 850))).cost_usd)


def test_a_closed_generator_is_a_success_and_a_cancellation_is_not():
    assert only_run(span(1, None, AGENT, **raised("GeneratorExit", ""))).success
    assert only_run(span(1, None, AGENT | {"strands.cancellation.type": "GeneratorExit"})).success
    assert only_run(span(1, None, AGENT | {"strands.cancellation.type": "CancelledError"})).error == "CancelledError"


def test_model_calls_without_an_agent_fail_with_their_root_or_their_last_call():
    failed = span(2, 1, chat(), **raised("RateLimitError", "slow down"))
    assert only_run(span(1), failed).error == only_run(failed).error == "RateLimitError: slow down"
    run = only_run(span(1), failed, span(3, 1, chat(given=5), endTimeUnixNano=START * 2))
    assert (run.agent, run.success, run.failed_steps) == ("shop", True, [FailedStep("m", "RateLimitError: slow down")])


def test_a_trace_without_a_run_is_a_rejection_or_beside_runs_a_note():
    plain, notes = export(span(1, trace="ab" * 16, name="GET /health")), []
    (rejection,) = read_otlp([plain], None, "file", notes.append)
    assert rejection.cause.startswith("1 trace of shop gave no run") and "GET /health" in rejection.cause
    assert len(list(read_otlp([plain, export(span(1, None, AGENT))], None, "file", notes.append))) == 1
    assert notes == [f"{rejection.cause}."]


def test_failed_steps_are_named_by_their_tool_redacted_distinct_and_bounded():
    def failing(number, parent, tool):
        values = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool} if tool else {}
        return span(number, parent, values, **raised("OSError", "no login with password=hunter2"))

    run = only_run(
        span(1, None, AGENT), failing(2, 1, None), failing(3, 2, "db"), failing(4, 3, None), failing(5, 1, "db")
    )
    assert (run.trace_id, run.failed_steps) == (TRACE, [FailedStep("db", "OSError: no login with password=[redacted]")])
    assert len(only_run(span(1, None, AGENT), *(failing(n, 1, f"t{n}") for n in range(2, 30))).failed_steps) == 8


def test_the_error_that_ended_a_run_is_not_also_a_failed_step():
    assert only_run(span(1, None, AGENT, **raised("E", "lost")), span(2, 1, **raised("E", "lost"))).failed_steps is None


def test_an_exception_group_keeps_its_members_and_none_of_the_code():
    try:
        raise ExceptionGroup("several", [KeyError("order_id")])  # PRIVATE
    except ExceptionGroup:
        values = {"exception.type": "ExceptionGroup", "exception.stacktrace": traceback.format_exc()}
    error = only_run(span(1, None, AGENT, events=[event("exception", values)])).error
    assert "KeyError: 'order_id'" in error and "PRIVATE" not in error


def test_named_slots_come_as_one_attribute_each():
    slots = {f"strop.slots.{name}": json.dumps({"strategy": "b", "experiment": name}) for name in ("model", "prompt")}
    run = only_run(span(1, None, AGENT | slots))
    assert [(it.slot, it.experiment) for it in (run, *run.other_slots)] == [("model", "model"), ("prompt", "prompt")]


def test_an_invocation_with_no_name_is_a_step_of_the_run_around_it():
    assert only_run(span(1, None, AGENT), span(2, 1, {"gen_ai.operation.name": "invoke_agent"})).run_id == run_id(1)


@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: {"result": it}])
def test_a_null_is_a_field_left_out(wrap, strop):
    document = export(span(1, None, AGENT, name=None, flags=None, kind=None)) | {"resourceLogs": None}
    (run,) = strop.json("ingest", "--dry-run", strop.write([wrap(document)]))["sample"]
    assert run["run_id"] == run_id(1)
