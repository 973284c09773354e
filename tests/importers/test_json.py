import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strop.importers import json_values, lines
from strop.importers.input_file import Unreadable
from strop.importers.lines import read_lines
from strop_schemas import limits
from tests.support.reading import Reading

RUNS = [{"run_id": str(n), "agent": "café", "success": bool(n), "context": {"n": "x"}} for n in range(3)]
LINES = "".join(json.dumps(run) + "\n" for run in RUNS)
GOOD = '{"agent": "a", "success": true}'


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(RUNS),
        json.dumps(RUNS, indent=2),
        "".join(json.dumps(run, indent=2) for run in RUNS),
        LINES.replace("\n", "\r\n \r\n").encode("utf-16"),
        LINES.replace("\\u00e9", "e\\u0301"),
        LINES.replace('"run_id"', '"runId"').replace("true", '"PASS"').replace("false", "0"),
        LINES.replace('"context": {"n": "x"}', '"context.n": "x", "tokens": null, "cost_usd": NaN, "error": ""'),
    ],
)
def test_ways_of_saving_json_give_the_same_runs(saved):
    assert Reading(saved).events == Reading(LINES).events
    assert Reading(LINES).values("agent") == ["café"] * 3


def test_map_reaches_into_objects_and_names_what_is_left():
    row = {"type": "eval", "job": {"id": 7, "ok": "yes", "prompt": "…"}, "context": {"model": "m", "n": 1}, "x": 1}
    mapping = {"task": "job.id", "success": "job.ok", "strategy": "context.model", "context.kind": "type", "error": "e"}
    reading = Reading(json.dumps(row), agent="a", mapping=mapping)
    assert reading.values("task", "success", "strategy", "context") == [("7", True, "m", {"kind": "eval", "n": "1"})]
    assert reading.unread == ["job.prompt", "x"]
    assert reading.file.notes == {"No row has the field 'e' that --map names."}


def test_rows_may_have_a_type_of_their_own():
    rows = "\n".join(json.dumps({"type": kind, "level": "ok"}) for kind in ("AGENT", "decision", "tick", [1]))
    reading = Reading(rows, agent="a", mapping={"success": "level"})
    assert (reading.values("success"), reading.unread) == ([True] * 4, ["type"])
    assert Reading('{"type": "eval", "agent": "a", "Success": "no"}').values("success") == [False]
    assert "--map success=FIELD" in Reading(rows, agent="a").causes[0]


@pytest.mark.parametrize("indent", [None, 2])
def test_the_only_list_of_runs_in_an_object_is_read(indent):
    document = {"meta": {"users": [{"name": "x"}]}, "data": {"items": [{"success": True}, {"success": "maybe"}]}}
    reading = Reading(json.dumps(document, indent=indent), agent="a")
    assert (len(reading.runs), [it.origin for it in reading.rejections]) == (1, ["file:2"])
    assert Reading(json.dumps(document | {"id": 2}), agent="a").runs[0].run_id != reading.runs[0].run_id


def test_other_lists_are_named_with_the_flag_that_reads_them():
    text = json.dumps({"tags": [{"a": 1}], "out": {"cases": [{"ok": True}, {"ok": False}]}})
    with pytest.raises(Unreadable, match=r"at out\.cases, tags: .* --rows out\.cases --map success=FIELD"):
        Reading(text, agent="a")
    with pytest.raises(Unreadable, match=r"no list is at cases; try tags, out\.cases"):
        Reading(text, agent="a", rows="cases")
    pages = Reading(f"{text}\n{text}", agent="a", rows="out.cases", mapping={"success": "ok"})
    assert pages.values("success") == [True, False] * 2
    assert len(Reading(f"{text}\n{GOOD}").runs) == 1


def test_promptfoo_results():
    row = {"success": False, "score": 0.5, "provider": {"id": "acme:small", "label": ""}, "testIdx": 3, "cost": 0.01}
    row |= {"latencyMs": 900, "error": "no refund", "response": {"output": "private", "tokenUsage": {"total": 50}}}
    document = {"results": {"prompts": [{"id": "p"}], "results": [row], "stats": {"failures": 1}}}
    reading = Reading(json.dumps(document), agent="a")
    assert reading.values("task", "strategy", "success", "score", "duration_ms", "cost_usd", "tokens", "error") == [
        ("test 3", "acme:small", False, 0.5, 900, 0.01, 50, "no refund")
    ]
    assert Reading(json.dumps(document), agent="a", mapping={"task": "testIdx"}).values("task") == ["3"]


def test_inspect_logs():
    samples = [
        {"id": 1, "scores": {"match": {"value": "C"}}, "total_time": 1.5, "model_usage": {"m": {"total_tokens": 9}}},
        {"id": 1, "scores": {"match": {"value": "P"}, "tone": {"value": 0.25}}},
        {"id": "b", "scores": {}, "error": {"message": "RuntimeError('down')"}},
    ]
    log = {"eval": {"task": "shop", "model": "acme/small", "revision": {"commit": "9f2c1"}}, "samples": samples}
    reading = Reading(json.dumps(log, indent=2), agent="a")
    assert reading.values("task", "success", "score", "scores", "duration_ms", "tokens", "error") == [
        ("shop::1", True, 1, None, 1500, 9, None),
        ("shop::1", False, 0.5, {"match": 0.5, "tone": 0.25}, None, None, None),
        ("shop::b", False, None, None, None, None, "RuntimeError('down')"),
    ]
    assert set(reading.values("strategy", "revision")) == {("acme/small", "9f2c1")}


def test_flags_fill_in_and_never_overrule():
    reading = Reading(f'{GOOD}\n{{"success": true, "revision": "own"}}', agent="b", revision="r", build="7")
    assert reading.values("agent", "revision", "context") == [("a", "r", {"build": "7"}), ("b", "own", {"build": "7"})]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{oops", "not valid JSON"),
        (b"[1]", "an event is a JSON object"),
        (b'{"success": true}', "--agent"),
        (b'{"agent": "caf\xe9", "success": true}', "--encoding"),
        (b'{"agent": "\\ud800", "success": true}', "not valid JSON"),
        (b'{"type": "policy_set", "agent": "a", "auto_apply": true}', "--operator"),
        (b'{"type": "run_scord", "agent": "a"}', "'run_scord' is none of"),
        (b'{"context": ' + b"[" * 300 + b"]" * 300 + b"}", "nested more than 200"),
        (json.dumps({"agent": "a", "success": True, "context": dict.fromkeys(range(65), 1)}).encode(), "at most 64"),
    ],
)
def test_a_bad_line_costs_only_itself(line, cause):
    reading = Reading(b"\n".join([GOOD.encode(), b"", line, GOOD.encode()]))
    assert len(reading.runs) == 2
    assert [(it.origin, cause in it.cause) for it in reading.rejections] == [("file:3", True)]


def test_an_array_names_the_line_of_a_bad_element_and_of_broken_syntax():
    assert Reading(f'[\n{GOOD},\n{{"agent":\n"a"}}\n]').causes == ["file:3: success is missing"]
    for text, cause in ((f"[\n{GOOD},\n{{oops}}]", "line 3"), (f"[{GOOD}", "cut off"), ("[" * 9_999, "nested")):
        with pytest.raises(Unreadable, match=cause):
            Reading(text, format="json")


def test_an_endless_line_or_element_is_not_held(monkeypatch):
    (batch,) = read_lines([b"x" * 100] * 1_000 + [b"\nnext\n"], most_bytes=250)
    assert [len(line) for line in batch] == [300, 4]
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 1_000)
    with pytest.raises(Unreadable, match="longer than 1,000"):
        Reading('[{"error": "' + "x" * 5_000, piece=100)


@settings(max_examples=100)
@given(st.text("a\r\n").map(str.encode), st.integers(1, 5))
def test_lines_do_not_depend_on_the_pieces(data, piece):
    chunks = [data[at : at + piece] for at in range(0, len(data), piece)]
    assert [line for batch in read_lines(chunks, 1_000) for line in batch] == data.splitlines()


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)
NAMES = ["type", "agent", "success", "run_id", "tokens", "duration_s", "timestamp", "context", "weights", "error"]
rows = st.dictionaries(st.sampled_from(NAMES), values, max_size=3).map(lambda row: json.loads(GOOD) | row)


@settings(max_examples=100)
@given(st.lists(rows | st.sampled_from(RUNS), max_size=6), st.sampled_from(["jsonl", "json"]), st.integers(1, 40))
def test_every_row_becomes_one_event_whatever_the_pieces_and_batches(rows, kind, piece):
    text = json.dumps(rows, indent=1) if kind == "json" else "\n".join(map(json.dumps, rows))
    whole = Reading(text, format=kind).events
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BATCH_ROWS", 1)
        patch.setattr(json_values, "BATCH_ROWS", 1)
        assert Reading(text, format=kind, piece=piece).events == whole
    assert len(whole) == len(rows)


@settings(max_examples=150)
@given(st.integers(0, 200), st.integers(0, 200), st.binary(max_size=4), st.sampled_from([LINES, json.dumps(RUNS)]))
def test_damage_is_refused_or_rejected(start, end, noise, text):
    with suppress(Unreadable):
        reading = Reading(text.encode()[:start] + noise + text.encode()[end:], "file.jsonl")
        assert all(run.run_id for run in reading.runs) and all(it.cause for it in reading.rejections)
