"""The gate agrees with the runner. Each report is cut down from what that runner writes."""

import pytest

from strop.app.quarantine import Excuse
from strop.importers.build_check import check_build
from strop.importers.folders import find_files
from strop.importers.options import ReadOptions
from strop.importers.quarantine_list import list_lines, read_list
from strop_schemas.builds import signature_of
from tests.importers.test_junit import FAILURE, case, suite

GO = '<properties><property name="go.version" value="go1.25"/></properties>'
PASS = case("fine")


def ctest(message):
    return suite(PASS, case("t", f'<skipped message="{message}"/>', "t", 'status="notrun"'))


def node(*cases, failed):
    return f"<testsuites>{''.join(cases)}<!-- fail {failed} --><!-- cancelled 0 --></testsuites>"


PASSED = {
    "ctest skips": ctest("SKIP_RETURN_CODE=77"),
    "googletest disables": suite(PASS, case("t", more='status="notrun" result="suppressed"')),
    "node todo": node(PASS, case("t", f'<skipped type="todo"/>{FAILURE}', "test"), failed=0),
    "pytest rerun": suite(case("t"), case("t"), name="pytest", tests=1),
    "pytest rerun, then skipped": suite(PASS, case("t"), case("t", "<skipped/>"), name="pytest", tests=2),
    "pytest twice": suite(case("t"), case("t"), name="pytest", tests=2),
    "surefire and nextest retry": suite(case("t", "<flakyFailure/><flakyError/>"), more='failures="1" errors="1"'),
    "gradle retry": suite(case("t()", FAILURE), case("t()"), name="C", more='failures="1"'),
    "gotestsum rerun": f'<testsuites failures="1" errors="1">{suite(GO, case("t", FAILURE), case("t"))}</testsuites>',
}
FAILED = {
    "ctest lacks a program": ctest("Unable to find executable"),
    "ctest lacks a file": ctest("Required Files Missing"),
    "rspec error outside examples": suite(PASS, name="rspec", more='failures="0" errors="1"'),
    "an error in no case": suite(PASS, '<error message="the browser crashed"/>'),
    "node parent test": node(suite(PASS), failed=1),
    "pytest interrupted": suite(PASS, '<testcase time="0.000"/>', name="pytest"),
    "pytest reruns all fail": suite(case("t"), case("t", FAILURE), name="pytest", tests=1),
    "pytest on two machines": suite(case("t", FAILURE), case("t"), name="pytest", tests=2),
    "merged platforms": f"<testsuites>{suite(case('t', FAILURE))}{suite(case('t'))}</testsuites>",
    "parameters of one name": suite(case("t", FAILURE), case("t")),
    "gradle fails after a pass": suite(case("t()"), case("t()", FAILURE), name="C"),
    "no test": "<testsuites/>",
    "all skipped": suite(case("t", "<skipped/>")),
}


@pytest.fixture
def check(tmp_path):
    def check(*reports, excuses=(), status=0, prefix="", **options):
        for number, xml in enumerate(reports):
            (tmp_path / f"{prefix}{number}.xml").write_text(xml)
        (tmp_path / "coverage.json").write_text("{}")
        return check_build(find_files([tmp_path])[0], ReadOptions(**options), excuses, status)

    return check


@pytest.mark.parametrize("name", PASSED | FAILED)
def test_the_gate_agrees_with_the_runner(check, name):
    assert check((PASSED | FAILED)[name]).ok == (name in PASSED)


def test_a_class_whose_tests_are_all_skipped_or_nested_fails_no_build(check):
    assert check(suite(PASS), suite(case("t", "<skipped/>")), suite(), prefix="TEST-").ok


def test_an_empty_shard_fails_it(check):
    assert not check(suite(PASS), suite()).ok


def test_an_excuse_holds_for_one_error_in_one_job(check):
    report, excuses = suite(case("t", FAILURE)), [Excuse(task="C::t", job="linux", signature=signature_of("boom"))]
    assert check(report, excuses=excuses).excused == check(report, excuses=excuses, job="linux").excused == ["C::t"]
    assert check(report, excuses=excuses, job="windows").not_excused == {"C::t": "quarantined only in another job"}
    retried = suite(case("t", f'{FAILURE}<rerunFailure message="KeyError"/>'))
    assert check(retried, excuses=excuses).not_excused == {"C::t": "quarantined for another error"}
    assert not check(suite(case("t", FAILURE), more='failures="1" errors="1"'), excuses=excuses).ok


def test_the_runners_status_needs_a_failed_test_to_explain_it(check):
    report, excuses = suite(case("t", FAILURE)), [Excuse(task="C::t")]
    assert [check(report, excuses=excuses, status=status).ok for status in (0, 1, 137)] == [True, True, False]
    assert not check(suite(PASS), status=1).ok


def test_what_a_ctest_test_printed_is_its_error(check):
    def report(output):
        return suite(case("t", f'<failure message=""/><system-out>{output}</system-out>', "t", 'status="fail"'))

    excuses = [Excuse(task="s::t", signature=signature_of("port 80 is busy"))]
    assert [check(report(it), excuses=excuses).ok for it in ("port 81 is busy", "wrong total")] == [True, False]


def test_playwrights_first_failure_and_its_retries_are_one_error(check):
    plain = "Error: locator timed out\n\nCall log: waiting\n    at a.spec.ts:2:9"
    shown = "  [desk] \u203a a.spec.ts:2:1 \u203a t ───\n\n    Error: locator timed out\n\n    Call log: waiting\n\n"
    shown += "    > 2 | await page.click()\n        |   ^\n\n    Error Context: x.md\n\n    Retry #1 ───"
    report = suite(
        case("t", f"<rerunFailure><stackTrace>{plain}</stackTrace></rerunFailure><failure>{shown}</failure>")
    )
    assert check(report, excuses=[Excuse(task="C::t", signature=signature_of(plain))]).ok


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("Timeout 500 ms at 0x7f3a, Mon 4 May", "Timeout 812 ms at 0x11c0, Tue 5 May", True),
        ("no job 1b9d-cafe-4e21", "no job 77a0-0c1e-91ab", True),
        ("Late\n\tat A.b(A.java:404)", "Late\n\tat A.c(A.java:9)\n\tat B.d(B.java:2)", True),
        ("a_test.go:404: got 2", "a_test.go:405: got 3", True),
        ("expected:<3> but was:<2>", "expected:<3> but was:<1>", True),
        ("Expected: 3\nReceived: 2", "Expected: 40\nReceived: 2", False),
        ("status 503", "status 404", False),
        ("KeyError: 'price'", "KeyError: 'tax'", False),
        ("=== RUN TestA\n  a_test.go:3: late", "=== RUN TestA\n  a_test.go:3: wrong", False),
    ],
)
def test_signatures(one, other, is_same):
    assert (signature_of(one) == signature_of(other)) == is_same


def test_a_list_keeps_any_name_and_can_be_edited(tmp_path):
    excuses = [Excuse(task=task, job="é", signature="ab") for task in ("a\nb", "c d", "e")]
    lines = [line for line in list_lines(excuses) if line != "e"]
    (tmp_path / "list").write_bytes("\r\n".join([*lines, "by hand"]).encode())
    assert [it for it in read_list(tmp_path / "list") if it.task[0] != "#"] == [*excuses[:2], Excuse(task="by hand")]
