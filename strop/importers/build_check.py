"""The build gate: holds JUnit reports, read as `strop ingest` reads them, against the failures that are excused."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from strop.app.quarantine import Excuse
from strop.importers.folders import Found
from strop.importers.formats import format_of
from strop.importers.input_file import OtherKindOfFile, Unreadable, name_of, open_input
from strop.importers.junit import read_junit
from strop.importers.options import ReadOptions
from strop_schemas.builds import REPORT_KEY, signature_of
from strop_schemas.errors import StropError

# With this exit status or a higher one, a shell says that a command timed out, could not start or was killed.
_FIRST_ABNORMAL_STATUS = 124


@dataclass
class BuildCheck:
    tests: int = 0
    blocking: list[str] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)
    passed_on_retry: list[str] = field(default_factory=list)
    # For each blocking test that is in quarantine, why that does not excuse it.
    not_excused: dict[str, str] = field(default_factory=dict)
    empty_reports: list[str] = field(default_factory=list)
    runner_failures: list[str] = field(default_factory=list)
    # The runner is one that leaves some failures out of its report.
    needs_runner_status: bool = False

    @property
    def ok(self) -> bool:
        return not (self.blocking or self.empty_reports or self.runner_failures)


def check_build(
    reports: Iterable[Found], options: ReadOptions, excuses: Sequence[Excuse], runner_status: int | None = None
) -> BuildCheck:
    """A test failed if none of its attempts in one report passed: a pass on another platform does not excuse it."""
    check, options = BuildCheck(), replace(options, agent="check").with_ci_defaults(os.environ)
    tests: set[str] = set()
    retried: set[str] = set()
    failed: dict[str, set[str]] = defaultdict(set)
    names = []
    for path, was_named in reports:
        try:
            passes, failures = _read(path, options, check)
        except Unreadable as error:
            if isinstance(error, OtherKindOfFile) and not was_named:
                continue
            raise StropError(f"{name_of(path)}: {error}") from None
        tests.update(task for task, _ in (*passes, *failures))
        names.append(name_of(path))
        for (task, turn), errors in failures.items():
            if (task, turn) in passes:
                retried.add(task)
            else:
                # pytest keeps no text of an attempt that it reran.
                failed[task].update(map(signature_of, [it for it in errors if it] or [""]))
    if not tests:
        check.empty_reports = names or ["(no JUnit report)"]

    by_task = defaultdict(list)
    for excuse in excuses:
        by_task[excuse.task].append(excuse)
    for task, signatures in sorted(failed.items()):
        objection = _objection(signatures, options.context.get("job"), by_task[task])
        (check.blocking if objection else check.excused).append(task)
        if objection and by_task[task]:
            check.not_excused[task] = objection
    if runner_status and not (check.runner_failures or (failed and 0 < runner_status < _FIRST_ABNORMAL_STATUS)):
        check.runner_failures.append(f"it exited with {runner_status}, which no failed test explains")
    check.needs_runner_status &= runner_status is None
    check.tests, check.passed_on_retry = len(tests), sorted(retried - failed.keys())
    return check


def _read(
    path: Path, options: ReadOptions, check: BuildCheck
) -> tuple[set[tuple[str, str]], dict[tuple[str, str], list[str | None]]]:
    """The turns of tests that had a pass, and the errors of those that had a failure."""
    passes, failures = set(), defaultdict(list)
    with open_input(path, options.encoding) as file:
        if file.suffix != ".xml" and format_of(file) != "junit":
            raise OtherKindOfFile("not a JUnit report")
        for runs in read_junit(file, options):
            for run in runs:
                turn = run.task or "", (run.context or {})[REPORT_KEY]
                if run.success:
                    passes.add(turn)
                else:
                    failures[turn].append(run.error)
    check.needs_runner_status |= file.may_hide_failures
    check.runner_failures += [f"{file.name}: {failure}" for failure in file.runner_failures]
    return passes, failures


def _objection(signatures: set[str], job: str | None, excuses: list[Excuse]) -> str | None:
    """Why the quarantine does not excuse these failures, or None if it does."""
    here = {it.signature for it in excuses if not (job and it.job) or it.job == job}
    if None in here or signatures <= here:
        return None
    return "quarantined for another error" if here else "quarantined only in another job"
