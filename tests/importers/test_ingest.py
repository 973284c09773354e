import gzip
import io
import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from strop.app.rejects import list_rejection_problems
from strop.cli.calling import call
from strop_schemas import limits
from tests.support import traffic

ROOT = Path(__file__).parents[2]
GOOD = {"agent": "a", "success": True}


def test_the_manual_reads_every_example(strop, monkeypatch):
    monkeypatch.chdir(ROOT)
    manual = (ROOT / "docs/files.md").read_text().replace("\\\n", "")
    commands = re.findall(r"(?m)^strop (ingest .*examples/files/.*)$", manual)
    for command in commands:
        strop.output(*shlex.split(command))
    assert all(path.name in "".join(commands) for path in (ROOT / "examples/files").iterdir())
    rows = strop.sql("SELECT agent, countIf(success) AS passed, count() AS runs FROM runs GROUP BY agent")
    assert {row["agent"]: (row["passed"], row["runs"]) for row in rows} == {
        "support": (4, 6),
        "summariser": (1, 2),
        "invoices": (2, 3),
        "translator": (2, 3),
        "shop-tests": (2, 4),
    }


def test_a_folder_is_read_in_natural_order_and_one_bad_file_stops_no_other(strop, tmp_path):
    folder = tmp_path / "reports"
    (folder / ".cache").mkdir(parents=True)
    for name in ("build-10", "build-9", ".cache/build-1"):
        (folder / f"{name}.CSV.gz").write_bytes(gzip.compress(f"task,success,Owner Name\n{name},yes,ann".encode()))
    (folder / "build-2.xml").write_text('<testsuite><testcase name="lost"/><testcase')
    (folder / "coverage.xml").write_text("<coverage/>")
    (folder / "notes.txt").write_text("hello")
    code, out, err = strop.call("ingest", "--agent", "a", folder)
    assert (code, out) == (2, "Read 2 events from 3 files: 2 new, 0 rejected.\n")
    assert "build-2.xml: not well-formed" in err and "Passed over 2 files" in err
    assert "Not read: Owner Name" in err and "--map 'context.owner_name=Owner Name'" in err
    assert strop.sql("SELECT task FROM runs ORDER BY place") == [{"task": "build-9"}, {"task": "build-10"}]


def test_standard_input_and_a_file_that_grew_add_only_what_is_new(strop, monkeypatch):
    piped = gzip.compress(strop.write([GOOD] * 3).read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    assert strop.json("ingest", "-")["new"] == 3
    assert strop.output("ingest", strop.write([GOOD] * 5)) == "Read 5 events: 2 new, 3 already stored, 0 rejected.\n"


def test_rejections_and_refusals_exit_1_and_an_export_carries_them_over(strop, tmp_path, monkeypatch):
    start = list(traffic.steering(["a"]))[1]
    path = strop.write([start, start, {"agent": "a"}, GOOD | {"task": "e\u0301"}, *traffic.runs(300, ["a"])])
    code, out, err = strop.call("ingest", "--operator", "--json", path)
    report = json.loads(out)
    assert (code, report["new"], report["rejected"], report["duplicates"]) == (1, 302, 2, 0)
    assert "events.jsonl:3: success is missing" in err and report["decisions"]["experiment_started"] == 1
    (tmp_path / "export.jsonl").write_text(strop.output("export"))
    contents = strop.contents()
    monkeypatch.setenv("STROP_HOME", str(tmp_path / "second"))
    report = strop.json("ingest", "--operator", "--agent", "b", "--revision", "x", tmp_path / "export.jsonl")
    assert (report["new"], report["rejected"], report["carried_over"]) == (302, 0, 2)
    assert strop.contents() == contents


def test_a_cut_or_newer_export_stores_nothing_and_a_changed_one_fails(strop, tmp_path, monkeypatch):
    strop.ingest(traffic.fleet(200, agents=1))
    export = strop.output("export")
    lines = export.splitlines(keepends=True)
    monkeypatch.setenv("STROP_HOME", str(tmp_path / "second"))

    def ingest_from_pipe(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(text.encode()))))
        return strop.call("ingest", "--operator", "-")

    (tmp_path / "cut.jsonl").write_text("".join(lines[: len(lines) // 2]))
    for result in strop.call("ingest", tmp_path / "cut.jsonl"), ingest_from_pipe(export[: len(export) // 2]):
        assert (result.code, "cut" in result.err.replace("cut.jsonl", "")) == (2, True), result
    assert "upgrade" in ingest_from_pipe('{"type": "export", "version": 99}\n').err
    assert strop.sql("SELECT count() AS n FROM runs") == [{"n": 0}]
    changed = ingest_from_pipe(export.replace('"success":false', '"success":true'))
    assert (changed.code, "do not give its decisions" in changed.err) == (2, True)
    monkeypatch.setenv("STROP_HOME", str(tmp_path / "third"))
    assert ingest_from_pipe(export).code == 0


def test_on_kafka_it_says_that_it_waits_and_what_was_decided(cluster):
    path = cluster.write(traffic.fleet(200, agents=1))
    assert cluster.call("ingest", "--operator", "--no-wait", cluster.write([GOOD], "first.jsonl")).err == ""
    cluster.start_worker()
    code, out, err = cluster.call("ingest", "--operator", path)
    assert code == 0 and "Waiting for the workers" in err
    assert "202 new" in out and "1 experiment_started" in out


def test_a_dry_run_shows_the_rows_and_opens_no_store(strop, embedded_home):
    code, out, err = strop.call("ingest", "--dry-run", strop.write([GOOD | {"task": "\x1b[2J", "\x1b[1m": 1}, {}]))
    assert code == 1 and '"success": true' in out and "(not read)" in out and "1 acceptable, 1 rejected" in out
    assert "\x1b" not in out + err and not embedded_home.exists()


def test_traces_are_read_from_an_array_or_from_lines(strop):
    attributes = [{"key": "gen_ai.operation.name", "value": {"stringValue": "invoke_agent"}}]
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "invoke_agent", "attributes": attributes}
    document = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    for documents, rejected in (([[document]], 0), ([document, "junk"], 1)):
        out = strop.call("ingest", "--dry-run", "--json", "--agent", "a", "--source", "ci", strop.write(documents)).out
        assert [(run["success"], run["source"]) for run in json.loads(out)["sample"]] == [(True, "ci")]
        assert json.loads(out)["rejected"] == rejected


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (gzip.compress(b"agent,success\na,yes")[:-6], [], "bad: the gzip data is cut off"),
        (gzip.compress(b"{" + b" " * 2_000_000), [], "bad: it unpacks to over 500 times"),
        (b"<testsuite/>", [], "bad: a JUnit report names no agent"),
        (None, [], "bad: no such file"),
        (b"", ["--timezone", "Mars/Base"], "--timezone"),
        (b"", ["--encoding", "zip"], "--encoding"),
        (b"", ["--agent", "a" * 300], "--agent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_exits_2_with_one_line(strop, tmp_path, monkeypatch, content, flags, cause):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 10_000)
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    code, out, err = strop.call("ingest", "--dry-run", *flags, tmp_path / "bad")
    assert (code, out, err.count("\n")) == (2, "", 1) and cause in err


def test_rejected_rows_group_by_their_problem_whatever_values_they_held(strop):
    rows = [
        line
        for n in range(1, 4)
        for line in (
            json.dumps(GOOD | {"success": f"it's {n}"}),
            json.dumps(GOOD | {"score": n + 1, "tokens": -n}),
            json.dumps({"agent": "a", "type": f"kind {n}"}),
            json.dumps(GOOD)[: -n * 2],
        )
    ]
    (strop.folder / "bad.jsonl").write_text("\n".join([json.dumps(GOOD), *rows[:-1], "{}"]))
    strop.call("ingest", strop.folder / "bad.jsonl")
    problems = call(list_rejection_problems, agent="a")
    assert [it.count for it in problems.items][:3] == [3, 3, 3]
    assert sum(it.count for it in problems.items) == 11
