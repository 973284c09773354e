"""Holds JUnit reports against a quarantine list."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from strop.importers.junit import report_runs
from strop_schemas.errors import StropError


class BuildCheck(NamedTuple):
    tests: int
    blocking: list[str]
    excused: list[str]
    passed_on_retry: list[str]
    # A runner that crashed before its first test must not pass for one that had nothing to report.
    empty_reports: list[str]

    @property
    def ok(self) -> bool:
        return not (self.blocking or self.empty_reports)


def check_reports(reports: Iterable[Path], quarantined: Collection[str]) -> BuildCheck:
    """A test failed if none of its attempts in one report passed: a pass on another platform does not excuse it."""
    tests, failed, retried, empty = set(), set(), set(), []
    for report in reports:
        passes: set[str] = set()
        failures: set[str] = set()
        for run in report_runs(report, agent="check"):
            (passes if run.success else failures).add(run.task or "")
        tests |= passes | failures
        failed |= failures - passes
        retried |= failures & passes
        if not (passes or failures):
            empty.append(str(report))
    excused = failed.intersection(quarantined)
    return BuildCheck(len(tests), sorted(failed - excused), sorted(excused), sorted(retried - failed), empty)


def read_exported(path: Path) -> set[str]:
    try:
        text = path.read_text("utf-8-sig")
        return msgspec.json.decode(text, type=set[str]) if path.suffix == ".json" else set(text.splitlines())
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise StropError(f"{path} is not a list from `strop quarantine export`: {error}") from None
