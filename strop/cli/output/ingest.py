"""What `strop ingest` tells the user."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

import msgspec

from strop.cli.terminal import print_table, say, warn
from strop.formats import counted, one_line
from strop.importers.columns import CONTEXT_PREFIX
from strop.importers.ingestion import IngestReport
from strop_schemas.json_codec import encode_event

_SHOWN = 10


def as_json(report: IngestReport) -> dict[str, Any]:
    return asdict(replace(report, sample=[msgspec.json.decode(encode_event(event)) for event in report.sample]))


def print_summary(report: IngestReport, is_dry_run: bool) -> None:
    if is_dry_run:
        _print_preview(report)
    counts = {"new": report.new, "already stored": report.duplicates or None}
    if is_dry_run:
        counts = {"acceptable": report.read - report.rejected - report.carried_over}
    counts |= {"rejected": report.rejected, "rejected before the export": report.carried_over or None}
    files = f" from {counted(len(report.files), 'file')}" if len(report.files) > 1 else ""
    if report.read or not any(file.error for file in report.files):
        outcome = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count is not None)
        say(f"Read {counted(report.read, 'event')}{files}: {outcome}." + " Nothing was stored." * is_dry_run)
    if report.decisions:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in report.decisions.items())
        say(f"New decisions: {kinds}.")


def print_warnings(report: IngestReport, is_dry_run: bool) -> None:
    """The gravest come last, where they stay in sight."""
    if unread := list({name: 0 for file in report.files for name, fields in file.columns.items() if not fields}):
        example = one_line(unread[0])
        keep = shlex.quote(f"{CONTEXT_PREFIX}{'_'.join(example.lower().replace('=', ' ').split())}={example}")
        warn(f"Not read: {_some(unread, 30)}. To keep one, map it to a field or the context, as in --map {keep}")
    files_by_note: dict[str, list[str]] = {}
    for file in report.files:
        for note in file.notes:
            files_by_note.setdefault(note, []).append(file.name)
    for note, names in files_by_note.items():
        warn(f"{_some(names, 1)}: {note}")
    if report.passed_over:
        warn(f"Passed over {counted(len(report.passed_over), 'file')} of other kinds: {_some(report.passed_over, 3)}")
    for rejection in report.rejections[:_SHOWN]:
        warn(f"{rejection['origin']}: {rejection['cause']}")
    if report.rejected > _SHOWN:
        where = "" if is_dry_run else ': strop sql "SELECT origin, cause FROM rejected_events" lists them all'
        warn(f"... and {report.rejected - _SHOWN:,} more{where}")
    for file in report.files:
        if file.error:
            kept = f" (read up to there: {counted(file.read, 'event')})" if file.read else ""
            warn(f"strop: {file.name}: {file.error}{kept}")


def _some(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(one_line(name, 200) for name in names[:most]) + more


def _print_preview(report: IngestReport) -> None:
    columns = {name: fields for file in report.files for name, fields in file.columns.items()}
    if columns:
        rows = [(one_line(name), ", ".join(fields) or "(not read)") for name, fields in columns.items()]
        print_table(("Column", "Read as"), rows[:100])
        say()
    for event in as_json(report)["sample"]:
        say(_as_line(event.items()))
    if report.sample:
        say()


def _as_line(fields: Iterable[tuple[str, Any]]) -> str:
    shown = {name: one_line(value) if isinstance(value, str) else value for name, value in fields}
    return msgspec.json.format(msgspec.json.encode(shown), indent=0).decode()
