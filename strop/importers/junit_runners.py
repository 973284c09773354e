"""What each test runner means by its JUnit report. The format has no standard, so each one's peculiarities are here."""

import re
import unicodedata
from pathlib import PureWindowsPath
from textwrap import dedent

from xxhash import xxh3_64_intdigest

from strop.formats import counted, one_line
from strop.importers.junit_xml import FAILURES, Case, Outline, Result, Suite
from strop.importers.options import RepeatedNames
from strop_schemas import limits
from strop_schemas.redaction import redact

_BROWSER = re.compile(r"(?i)(?:mobile |google )?(?:chromium|chrome|firefox|webkit|safari|msedge)")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
# A title with a rule, the error, and then attachments or retries.
_AS_PLAYWRIGHT_SHOWS = re.compile(
    r"(?s)\s*+[^\n]{0,300}? \u203a [^\n]{0,999}+\n\n(.*?)(?:\n +(?:Error Context:|attachment #|Retry #)|\Z)"
)
_SOURCE_LINE = re.compile(r"(?m)^[ >]*\d* \|.*\n")
_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed")


def is_pytest(suite: Suite) -> bool:
    root = suite.parent or suite
    return suite.attributes.get("name") == "pytest" or root.attributes.get("name") == "pytest tests"


def is_interrupted(case: Case) -> bool:
    """pytest leaves a record with no name for the test that it was stopped in."""
    return "name" not in case.attributes and not case.results and is_pytest(case.suite)


def repeats_of(case: Case) -> RepeatedNames:
    """What it means when the report has this test's name more than once."""
    if is_pytest(case.suite):
        return "pytest"
    # Gradle names a method without parameters `pays()`. A class cannot have two of those, so a repeat is a retry.
    is_method = case.attributes.get("name", "").endswith("()")
    if case.suite.is_go or (is_method and case.attributes.get("classname") == case.suite.attributes.get("name")):
        return "attempts"
    # Elsewhere, as in TestNG and mocha, a name repeats for each set of parameters.
    return "cases"


def outcome_of(case: Case) -> tuple[Result | None, bool]:
    """Its failure if it has one, and whether it was skipped."""
    attributes = case.attributes
    failure = next((result for result in case.results if result.tag in FAILURES), None)
    skipped = next((result for result in case.results if result.tag == "skipped"), None)
    # Node reports a todo test's failure, and passes.
    if skipped and skipped.attributes.get("type") == "todo":
        return None, True
    if failure:
        if case.output and not failure.text.strip():
            failure.text = case.output.text
        # Playwright writes a retry's error plainly, and the first one as for a terminal. They must read as the same.
        if len(case.results) > 1 and (shown := _AS_PLAYWRIGHT_SHOWS.match(failure.text)):
            failure.text = dedent(_SOURCE_LINE.sub("", shown[1]))
        return failure, False
    # CTest fails a test that it could not start, and reports it like one that asked to be skipped.
    if skipped and attributes.get("status") == "notrun" and attributes.get("classname") == attributes.get("name"):
        reason = skipped.attributes.get("message", "")
        if reason and not reason.startswith(("SKIP_", "Disabled")):
            return skipped, False
    return None, bool(skipped) or attributes.get("status") in _NOT_RUN or attributes.get("result") in _NOT_RUN


def task_of(case: Case) -> str:
    suite = case.suite.attributes
    name, group = case.attributes.get("name", "").strip(), case.attributes.get("classname", "").strip()
    if group in ("", name):
        group = suite.get("name", "").strip()
    elif group == "test" and not case.suite.lineage()[0].attributes:
        # Node gives every test this class.
        names = [it.attributes.get("name") for it in case.suite.lineage()]
        group = " > ".join(filter(None, [PureWindowsPath(case.attributes.get("file", "")).name, *names])) or group
    task = f"{group}::{name}" if group and name and group != name else name or group or "(unnamed)"
    # Playwright puts the browser in `hostname`. Other tools put the machine there, which changes with each build.
    if host := suite.get("hostname"):
        is_playwright = _SCRIPT.search(group[-5:]) and "id" in case.suite.lineage()[0].attributes
        if is_playwright or _BROWSER.fullmatch(host):
            task += f" [{host}]"
    task = unicodedata.normalize("NFC", task)
    if len(task) > limits.TEXT_CHARS - 16:
        task = f"{task[: limits.TEXT_CHARS - 40]}… {xxh3_64_intdigest(task.encode()):016x}"
    return task


def failures_outside_tests(outline: Outline, failed_tests: int, file_name: str) -> list[str]:
    """Signs that the runner failed although no test says so. Such a failure is no run, and is never excused."""
    root = outline.suites[0]
    found = [redact(one_line(it.attributes.get("message") or it.text or it.tag), 200) for it in outline.stray[:3]]
    # gotestsum counts whatever the compiler printed as errors, and shows a failed build as a test.
    for suite in [] if any(it.is_go for it in outline.suites) else reversed(outline.suites):
        if (surplus := _claimed_failures(suite) - suite.failures) > 0:
            found.append(f"its header counts {counted(surplus, 'error')} outside any test")
            break
    # Node counts a test that has subtests, but writes it as a suite and leaves its own failure out.
    if sum(outline.totals.values()) > failed_tests + sum(bool(it.failures) for it in outline.suites[1:]):
        found.append("its totals count a failure that no test shows")
    # Maven and Gradle write a file for each class, even one that only holds other classes.
    if not root.cases and not PureWindowsPath(file_name).name.startswith("TEST-"):
        found.append("it holds no test")
    return found


def may_hide_failures(outline: Outline) -> bool:
    """Left out: by Jest a file that fails to load, by Vitest an unhandled error, by Playwright and Node a teardown."""
    root = outline.suites[0].attributes
    return root.get("name") in ("jest tests", "vitest tests") or "id" in root or bool(outline.totals)


def header_count(suite: Suite, name: str) -> int:
    written = suite.attributes.get(name, "")
    return int(written) if written.isdecimal() and len(written) < 10 else 0


def _claimed_failures(suite: Suite) -> int:
    failures, errors = header_count(suite, "failures"), header_count(suite, "errors")
    # Older mocha counts each failure as both.
    return max(failures, errors) if suite.attributes.get("name") == "Mocha Tests" else failures + errors
