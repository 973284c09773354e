"""JUnit reports as runs: each attempt is a run, and a skipped test is none."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from tempfile import SpooledTemporaryFile

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128

from strop.importers import junit_runners as runners
from strop.importers.dates import Dates
from strop.importers.input_file import CHUNK_BYTES, InputFile, Unreadable
from strop.importers.junit_repeats import Repeats
from strop.importers.junit_xml import FLAKY_FAILURES, RERUN_FAILURES, Case, Outline, Result, Suite, read_cases
from strop.importers.options import ReadOptions
from strop_schemas import limits
from strop_schemas.builds import REPORT_KEY
from strop_schemas.redaction import redact
from strop_schemas.run import BUILD_KEY, Run

_SPOOLED_RUNS = msgspec.json.Decoder(Run)


def read_junit(file: InputFile, options: ReadOptions) -> Iterator[list[Run]]:
    """Batches of runs. They wait in a temporary file, so a report that turns out malformed yields none.

    A report is written whole and never grows, so ids come from all of its content.
    """
    options = options.with_ci_defaults(os.environ)
    report, outline, content = _Report(options, file), Outline(), xxh3_128(options.id_prefix)

    def hashed() -> Iterator[bytes]:
        for chunk in file.chunks:
            content.update(chunk)
            yield chunk

    with SpooledTemporaryFile(CHUNK_BYTES) as spool:
        for case in read_cases(hashed(), outline, "utf-8" if options.encoding or file.encoding != "utf-8" else None):
            for run in report.attempts(case):
                spool.write(msgspec.json.encode(run) + b"\n")
        if not options.agent:
            raise Unreadable("a JUnit report names no agent: give one with --agent")
        file.runner_failures += runners.failures_outside_tests(outline, report.failed_tests, file.name)
        file.may_hide_failures = runners.may_hide_failures(outline)
        report.repeats.settle()
        spool.seek(0)
        report_id, number = content.hexdigest()[:24], 0
        # A build makes them tests. With nothing else to go by, the attempts in one report are still one.
        context = {BUILD_KEY: options.revision or report_id[:12]} | options.context
        contexts = {
            turn: context | {REPORT_KEY: f"{(report.shape + turn) % 2**32:08x}/{report_id[:12]}-{turn}"}
            for turn in {0, *report.repeats.turns.values()}
        }
        while lines := spool.readlines(CHUNK_BYTES // 2):
            try:
                runs = list(map(_SPOOLED_RUNS.decode, lines))
            except msgspec.ValidationError as error:
                raise Unreadable(f"the agent, revision or source is not acceptable: {error}") from None
            kept = []
            for run in runs:
                run.success = run.success and number not in report.repeats.were_rerun
                run.run_id = f"{report_id}-{number + 1}"
                run.context = contexts[report.repeats.turns.get(number, 0)]
                if number not in report.repeats.ended_skipped:
                    kept.append(run)
                number += 1
            yield kept


class _Report:
    """Turns cases into runs."""

    def __init__(self, options: ReadOptions, file: InputFile) -> None:
        self._options, self._file, self._dates = options, file, Dates(options, file.notes)
        self._count = self.failed_tests = 0
        self._suite: Suite | None = None
        self._suite_key = 0
        self._suite_time: datetime | None = None
        self.repeats = Repeats(options.repeated_names)
        # A hash that is the same for any report of the same tests, in any order.
        self.shape = 0

    def attempts(self, case: Case) -> list[Run]:
        if case.suite is not self._suite:
            self._enter(case.suite)
        if runners.is_interrupted(case):
            self._file.runner_failures.append("pytest was interrupted")
            return []
        failure, is_skipped = runners.outcome_of(case)
        task = self.repeats.task_for(case, runners.task_of(case), failure, is_skipped, self._count)
        if task is None:
            return []
        self.shape += xxh3_64_intdigest(f"{task}{case.attributes.get('file')}".encode(), self._suite_key)
        self.failed_tests += failure is not None
        runs = [self._run(case, task, it, it.attributes) for it in case.results if it.tag in FLAKY_FAILURES]
        if not is_skipped:
            runs.append(self._run(case, task, failure, case.attributes))
        runs += [self._run(case, task, it, it.attributes) for it in case.results if it.tag in RERUN_FAILURES]
        self.repeats.note_runs(range(self._count, self._count + len(runs)))
        self._count += len(runs)
        return runs

    def _enter(self, suite: Suite) -> None:
        # Without digits, since unittest puts the time in a suite's name.
        names = re.sub(r"\d", "", str([suite.attributes.get(name) for name in ("name", "package", "file")]))
        self._suite, self._suite_key = suite, xxh3_64_intdigest(names.encode())
        self._suite_time = self._time_of(suite.attributes)

    def _run(self, case: Case, task: str, failure: Result | None, timed: dict[str, str]) -> Run:
        return Run(
            agent=self._options.agent or "",
            success=failure is None,
            task=task,
            duration_ms=_milliseconds(timed.get("time", "")),
            error=_error_of(failure) if failure else None,
            revision=self._options.revision,
            source=self._options.source,
            timestamp=self._time_of(case.attributes) or self._suite_time,
        )

    def _time_of(self, attributes: dict[str, str]) -> datetime | None:
        """A test's result is worth keeping even with a time that is not, such as gotestsum's year 1."""
        if written := attributes.get("timestamp"):
            # The light install has no parser for dates in words.
            with suppress(ValueError, ModuleNotFoundError):
                return self._dates.read(written)
        return None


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
