from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strop.importers.build_check import check_build
from strop.importers.folders import Found
from strop.importers.input_file import Unreadable
from strop.importers.options import ReadOptions
from strop_schemas import limits
from strop_schemas.errors import StropError
from tests.support.reading import Reading

FAILURE = '<failure message="boom"/>'


def case(name, inside="", classname="C", more=""):
    return f'<testcase classname="{classname}" name="{name}" {more}>{inside}</testcase>'


def suite(*cases, name="s", more="", tests=99):
    return f'<testsuite name="{name}" tests="{tests}" {more}>{"".join(cases)}</testsuite>'


def read(xml, **options):
    return Reading(xml, agent="ci", **options)


def test_surefire_attempts_are_runs_in_order_whatever_the_header_counts():
    trace = "<stackTrace>IOException: reset\n at A.b</stackTrace><system-out>noise</system-out>"
    flaky = case("flaky", f'<flakyFailure message="reset">{trace}</flakyFailure><flakyError type="Late"/>')
    broken = case("broken", f'{FAILURE}<rerunFailure message="again"/><rerunError type="E" message="more"/>')
    assert read(suite(flaky, broken)).values("task", "success", "error") == [
        ("C::flaky", False, "IOException: reset\n at A.b"),
        ("C::flaky", False, "Late"),
        ("C::flaky", True, None),
        ("C::broken", False, "boom"),
        ("C::broken", False, "again"),
        ("C::broken", False, "E: more"),
    ]


@pytest.mark.parametrize(
    ("records", "outcomes"),
    [
        (["", "", FAILURE], [False, False, False]),
        (["", ""], [False, True]),
        (["", "<skipped/>"], []),
        ([FAILURE, '<error message="failed on teardown with ValueError"/>'], [False]),
        (['<error message="failed on teardown with ValueError"/>'], [False]),
    ],
)
def test_pytest_writes_failed_attempts_as_empty_records(records, outcomes):
    # With xdist, other tests' records come between a test's attempts.
    cases = [case("t", record) + case(f"other{number}") for number, record in enumerate(records)]
    runs = read(suite(*cases, name="pytest", tests=len(records) + 1)).runs
    assert [run.success for run in runs if run.task == "C::t"] == outcomes
    assert all(run.success for run in runs if run.task != "C::t")


def test_a_pytest_test_that_ran_twice_passed_twice():
    assert read(suite(case("t"), case("t"), name="pytest", tests=2)).values("success") == [True, True]


def test_node_tests_are_named_by_their_suites_and_files():
    inner = suite(case("t", classname="test"), name="inner")
    top = [case("t", classname="test", more=more) for more in ('file="/src/a.test.js"', "")]
    xml = f"<testsuites>{suite(case('t', classname='test'), inner, name='cart')}{''.join(top)}</testsuites>"
    assert read(xml).values("task") == ["cart::t", "cart > inner::t", "a.test.js::t", "test::t"]


@pytest.mark.parametrize("escape", ["\x1b", "&#27;", "&#x1B;"])
@pytest.mark.parametrize("piece", [None, 1, 7])
def test_colour_and_control_codes_are_dropped(escape, piece):
    text = f"{escape}[1;31mexpected 3{escape}[0m,\x08 got&#0; &lt;4&#33;"
    xml = suite(case("a"), case("t", f'<failure message="{text}">{text}</failure>'))
    assert read(xml, piece=piece).values("error") == [None, "expected 3, got <4!"]


def test_merged_pytest_reports_are_not_reruns_and_the_machine_is_no_part_of_a_task():
    suites = [suite(case("t"), name="pytest", more=f'hostname="{host}"') for host in ("a1", "b2")]
    assert read(f"<testsuites>{''.join(suites)}</testsuites>").values("task", "success") == [("C::t", True)] * 2


def test_jest_has_no_message_no_class_and_no_zone():
    test = case("adds", "<failure>Error: expected 3\n at sum.js:4</failure>", classname="adds", more='time="0.25"')
    reading = read(suite(test, name="sum.test.js", more='timestamp="2026-05-01T10:00:00"'))
    assert reading.values("task", "error", "duration_ms", "timestamp") == [
        ("sum.test.js::adds", "Error: expected 3\n at sum.js:4", 250, datetime(2026, 5, 1, 10, tzinfo=UTC))
    ]


@pytest.mark.parametrize(("root", "hosts"), [('id=""', ("desktop", "tablet")), ("", ("chromium", "webkit"))])
def test_playwright_browsers_are_separate_tasks(root, hosts):
    suites = [suite(case("t", classname="a.spec.ts"), name="a.spec.ts", more=f'hostname="{it}"') for it in hosts]
    tasks = read(f"<testsuites {root}>{''.join(suites)}</testsuites>").values("task")
    assert tasks == [f"a.spec.ts::t [{host}]" for host in hosts]


def test_gotestsum_reruns_messages_and_package_failures():
    go = '<properties><property name="go.version" value="go1.25"/></properties>'
    failed = '<failure message="Failed" type="">x_test.go:9: got 2</failure>'
    one = suite(go, case("TestMain", failed, ""), name="m/one", more='timestamp="0001-01-01T00:00:00Z"')
    two = suite(
        go, case("TestMain", failed, ""), case("TestA", failed, "m/two"), case("TestA", "", "m/two"), name="m/two"
    )
    assert read(f"<testsuites>{one}{two}</testsuites>").values("task", "error", "timestamp") == [
        ("m/one::TestMain", "x_test.go:9: got 2", None),
        ("m/two::TestMain", "x_test.go:9: got 2", None),
        ("m/two::TestA", "x_test.go:9: got 2", None),
        ("m/two::TestA", None, None),
    ]


def test_parameterised_cases_that_repeat_a_name_are_separate_tasks_unless_told_otherwise():
    xml = suite(case("t"), case("t", "<skipped/>"), case("t", FAILURE))
    assert read(xml).values("task") == ["C::t", "C::t #3"]
    assert read(xml, repeated_names="attempts").values("task") == ["C::t", "C::t"]


def test_skipped_tests_are_no_runs_and_several_results_are_one():
    xml = suite(case("a", "<skipped/>"), case("b", more='status="notrun"'), case("c", f"<skipped/>{FAILURE}<error/>"))
    assert read(xml).values("task", "success") == [("C::c", False)]


@pytest.mark.parametrize(("time", "expected"), [("1,234.5", 1_234_500), ("0,25", 250), ("-1", None), ("NaN", None)])
def test_a_time_never_costs_a_test_its_result(time, expected):
    assert read(suite(case("t", more=f'time="{time}"'))).values("duration_ms") == [expected]


def test_long_names_and_texts_are_cut_and_secrets_redacted():
    text = f"password=hunter2 {'x ' * 200_000}last line"
    first, second = read(suite(*(case("n" * 3_000 + end, f"<error>{text}</error>") for end in "ab"))).runs
    assert first.task != second.task and len(first.task) <= limits.TEXT_CHARS
    assert first.error.startswith("password=[redacted]") and first.error.endswith("last line")


def test_identical_reports_are_two_builds_when_the_revision_or_build_differs(monkeypatch):
    xml = suite(case("t"))
    runs = [read(xml).runs[0], read(xml, revision="r1").runs[0], read(xml, revision="r1", build="7").runs[0]]
    assert runs[0] == read(xml).runs[0] and runs[0].source is None
    for name, value in {"CI": "true", "GITHUB_SHA": "abc", "GITHUB_RUN_ID": "41"}.items():
        monkeypatch.setenv(name, value)
    for name, value in {"RUNNER_OS": "Linux", "GITHUB_HEAD_REF": "mend-cart", "GITHUB_REF_NAME": "7/merge"}.items():
        monkeypatch.setenv(name, value)
    for attempt, job in (("1", "unit"), ("1", "lint"), ("2", "unit")):
        monkeypatch.setenv("GITHUB_RUN_ATTEMPT", attempt)
        monkeypatch.setenv("GITHUB_JOB", job)
        runs += read(xml).runs
    assert len({run.run_id for run in runs}) == 6
    assert (runs[-1].revision, runs[-1].source) == ("abc", "ci")
    assert runs[-1].context | {"build": "41/2", "job": "unit Linux", "branch": "mend-cart"} == runs[-1].context
    assert read(xml, revision="mine", source="local").values("revision", "source") == [("mine", "local")]
    assert Reading('{"agent": "a", "success": true}').values("revision", "source") == [(None, None)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_declared_encodings(encoding):
    xml = f'<?xml version="1.0" encoding="{encoding}"?>{suite(case("café"))}'
    assert read(xml.encode(encoding)).values("task") == ["C::café"]


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ('<!DOCTYPE t [<!ENTITY a "aaaa">]>' + suite(case("&a;")), "entities"),
        (suite("<a>" * 300 + "</a>" * 300), "nested"),
        (suite(case("t"))[:-5], "cut off"),
        ("<coverage/>", "not a JUnit report"),
        ('<?xml version="1.0" encoding="shift_jis"?><testsuite/>', "--encoding"),
    ],
)
def test_a_bad_report_yields_no_run_and_names_the_file(xml, cause, tmp_path):
    (tmp_path / "bad.xml").write_text(xml)
    with pytest.raises(StropError, match=rf"bad\.xml.*{cause}"):
        check_build([Found(tmp_path / "bad.xml", True)], ReadOptions(), [])


def test_an_endless_tag_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 1_000)
    assert len(read(suite(case("t", f"<system-out>{'x' * 5_000}</system-out>")), piece=100).runs) == 1
    with pytest.raises(Unreadable, match="longer than 1,000"):
        read(suite(case("x" * 5_000)), piece=100)


TAGS = [
    "testsuite",
    "testsuites",
    "testcase",
    "failure",
    "flakyError",
    "rerunFailure",
    "skipped",
    "property",
    "system-out",
]
ATTRIBUTES = ["", 'name="pytest"', 'name="go.version"', 'time="1e999"', 'timestamp="99:99"', 'hostname="webkit"']
elements = st.recursive(
    st.sampled_from(["", "text", "&amp;", "&x;", "<", "<![CDATA[a]]>"]),
    lambda inner: st.builds(
        "<{0} {1}>{2}</{0}>".format, st.sampled_from(TAGS), st.sampled_from(ATTRIBUTES), st.lists(inner).map("".join)
    ),
)


@settings(max_examples=150)
@given(st.lists(elements), st.integers(1, 50))
def test_any_markup_is_refused_or_read_the_same_in_any_pieces(parts, piece):
    with suppress(Unreadable):
        runs = read(suite(*parts)).runs
        assert read(suite(*parts), piece=piece).runs == runs
        assert len({run.run_id for run in runs}) == len(runs)
