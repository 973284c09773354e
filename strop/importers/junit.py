"""JUnit reports as runs: each attempt is a run, and a skipped test is none."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import SpooledTemporaryFile

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128

from strop.importers.ci import with_ci_defaults
from strop.importers.dates import Dates
from strop.importers.input_file import CHUNK_BYTES, InputFile, Unreadable, name_of, open_input
from strop.importers.junit_xml import FAILURES, FLAKY_FAILURES, RERUN_FAILURES, Case, Result, Suite, read_cases
from strop.importers.options import ReadOptions, RepeatedNames
from strop_schemas import limits
from strop_schemas.errors import StropError
from strop_schemas.redaction import redact, redact_context_value
from strop_schemas.run import BUILD_KEY, Run

_BROWSER = re.compile(r"(?i)(?:mobile |google )?(?:chromium|chrome|firefox|webkit|safari|msedge)")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed")
_SPOOLED_RUNS = msgspec.json.Decoder(Run)


def report_runs(path: Path, agent: str) -> Iterator[Run]:
    """A report's runs as `strop ingest` would log them, a test's attempts in order. Raises StropError."""
    try:
        with open_input(path) as file:
            for runs in read_junit(file, ReadOptions(agent=agent)):
                yield from runs
    except Unreadable as error:
        raise StropError(f"{name_of(path)}: {error}") from None


def read_junit(file: InputFile, options: ReadOptions) -> Iterator[list[Run]]:
    """Batches of runs. They wait in a temporary file, so a report that turns out malformed yields none.

    A report is written whole and never grows, so ids come from all of its content.
    """
    options = with_ci_defaults(options, os.environ)
    report, content = _Report(options, file), xxh3_128(options.id_prefix)

    def hashed() -> Iterator[bytes]:
        for chunk in file.chunks:
            content.update(chunk)
            yield chunk

    with SpooledTemporaryFile(CHUNK_BYTES) as spool:
        for case in read_cases(hashed(), "utf-8" if options.encoding or file.encoding != "utf-8" else None):
            for run in report.attempts(case):
                spool.write(msgspec.json.encode(run) + b"\n")
        if not options.agent:
            raise Unreadable("a JUnit report names no agent: give one with --agent")
        spool.seek(0)
        report_id, number = content.hexdigest()[:24], 0
        # With nothing else to go by, the attempts in one report are still one build.
        build = options.build or (None if options.revision else report_id[:12])
        while lines := spool.readlines(CHUNK_BYTES // 2):
            try:
                runs = list(map(_SPOOLED_RUNS.decode, lines))
            except msgspec.ValidationError as error:
                raise Unreadable(f"the agent, revision or source is not acceptable: {error}") from None
            for run in runs:
                run.success = run.success and number not in report.were_rerun
                number += 1
                run.run_id = f"{report_id}-{number}"
                run.context = {BUILD_KEY: redact_context_value(BUILD_KEY, build)} if build else None
            yield runs


class _Report:
    """Turns cases into runs, by the habits of the tool that wrote them."""

    def __init__(self, options: ReadOptions, file: InputFile) -> None:
        self._options, self._dates = options, Dates(options, file.notes)
        self._count = 0
        self._times_named: dict[int, int] = {}
        # For pytest: each test's latest run, and whether it passed.
        self._latest: dict[int, tuple[int, bool]] = {}
        # The numbers of runs that look like passes, but that a later record shows to have failed.
        self.were_rerun: set[int] = set()

    def attempts(self, case: Case) -> list[Run]:
        task, repeats = _task_of(case), self._options.repeated_names or _repeats_in(case.suite)
        failure = next((result for result in case.results if result.tag in FAILURES), None)
        if repeats == "cases":
            key = xxh3_64_intdigest(task.encode())
            times = self._times_named[key] = self._times_named.get(key, 0) + 1
            task += f" #{times}" if times > 1 else ""
        elif repeats == "pytest":
            key = xxh3_64_intdigest(task.encode(), case.suite.number)
            number, passed = self._latest.pop(key, (None, False))
            if number is not None and passed:
                self.were_rerun.add(number)
            elif number is not None and failure and "on teardown" in failure.attributes.get("message", "")[:30]:
                return []  # The second record of an attempt that had already failed.
            if failure or not _is_skipped(case):
                self._latest[key] = self._count, not case.results

        runs = [self._run(case, task, it, it.attributes) for it in case.results if it.tag in FLAKY_FAILURES]
        if failure or not _is_skipped(case):
            runs.append(self._run(case, task, failure, case.attributes))
        runs += [self._run(case, task, it, it.attributes) for it in case.results if it.tag in RERUN_FAILURES]
        self._count += len(runs)
        return runs

    def _run(self, case: Case, task: str, failure: Result | None, timed: dict[str, str]) -> Run:
        return Run(
            agent=self._options.agent or "",
            success=failure is None,
            task=task,
            duration_ms=_milliseconds(timed.get("time", "")),
            error=_error_of(failure) if failure else None,
            revision=self._options.revision,
            source=self._options.source,
            timestamp=self._time_of(case),
        )

    def _time_of(self, case: Case) -> datetime | None:
        """A test's result is worth keeping even with a time that is not, such as gotestsum's year 1."""
        if written := case.attributes.get("timestamp") or case.suite.attributes.get("timestamp"):
            with suppress(ValueError):
                return self._dates.read(written)
        return None


def _repeats_in(suite: Suite) -> RepeatedNames:
    if suite.attributes.get("name") == "pytest" or suite.root_attributes.get("name") == "pytest tests":
        return "pytest"
    # Elsewhere, as in TestNG and mocha, a name repeats for each set of parameters.
    return "attempts" if suite.is_go else "cases"


def _is_skipped(case: Case) -> bool:
    if case.attributes.get("status") in _NOT_RUN or case.attributes.get("result") in _NOT_RUN:
        return True
    return any(result.tag == "skipped" for result in case.results)


def _task_of(case: Case) -> str:
    suite = case.suite.attributes
    name, group = case.attributes.get("name", "").strip(), case.attributes.get("classname", "").strip()
    if group in ("", name):
        group = suite.get("name", "").strip()
    task = f"{group}::{name}" if group and name and group != name else name or group or "(unnamed)"
    # Playwright puts the browser in `hostname`. Other tools put the machine there, which changes with each build.
    if host := suite.get("hostname"):
        is_playwright = "id" in case.suite.root_attributes and _SCRIPT.search(group[-5:])
        if is_playwright or _BROWSER.fullmatch(host):
            task += f" [{host}]"
    task = unicodedata.normalize("NFC", task)
    if len(task) > limits.TEXT_CHARS - 16:
        task = f"{task[: limits.TEXT_CHARS - 40]}… {xxh3_64_intdigest(task.encode()):016x}"
    return task


def _error_of(failure: Result) -> str | None:
    """The text, under the type and message unless it starts or ends with them as a stack trace does."""
    text, kind = failure.text.strip(), failure.attributes.get("type", "").strip()
    message = failure.attributes.get("message", "").strip()
    start = message.partition("\n")[0]
    # gotestsum's message is always "Failed".
    if text and (message == "Failed" or start in text.partition("\n")[0] or start in text.rpartition("\n")[2]):
        return redact(text, limits.ERROR_CHARS)
    heading = message if kind in message else f"{kind}: {message}" if message else kind
    return redact(f"{heading}\n{text}".strip(), limits.ERROR_CHARS) or None


def _milliseconds(seconds: str) -> float | None:
    """Some tools write the time in the machine's locale: 1,234.5 or 0,25."""
    try:
        milliseconds = round(float(seconds.replace(",", "" if "." in seconds else ".")) * 1000, 6)
    except ValueError:
        return None
    return milliseconds if 0 <= milliseconds <= limits.AMOUNT else None
