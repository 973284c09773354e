"""`strop ingest`."""

import sys
from contextlib import nullcontext
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strop.cli.calling import connected
from strop.cli.commands import AsJson
from strop.cli.terminal import print_json, progress, warn
from strop.importers.options import DateOrder, DecimalMark, Format, ReadOptions, RepeatedNames
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop.connections.base import Connection
    from strop.importers.folders import Found
    from strop.importers.ingestion import Ingestion

app = typer.Typer()

# `quarantine check` reads a report with these too.
Job = Annotated[str | None, typer.Option(help="The CI job, with whatever sets it apart in a matrix: linux-py3.12.")]
Encoding = Annotated[str | None, typer.Option(help="The files' encoding, if not UTF-8: cp1252.")]
Repeats = Annotated[RepeatedNames | None, typer.Option(help="What tests with one name in a JUnit report are.")]


@app.command()
def ingest(
    files: Annotated[list[Path] | None, typer.Argument(help="Files or folders; - or none is standard input.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent of rows that name none.")] = None,
    revision: Annotated[str | None, typer.Option(help="The revision of runs that name none.")] = None,
    source: Annotated[str | None, typer.Option(help="The source of runs that name none, such as ci.")] = None,
    build: Annotated[str | None, typer.Option(help="The CI build that the runs belong to.")] = None,
    job: Job = None,
    branch: Annotated[str | None, typer.Option(help="The branch that was built.")] = None,
    operator: Annotated[bool, typer.Option("--operator", help="Accept operator events too.")] = False,
    mapping: Annotated[
        list[str] | None, typer.Option("--map", metavar="FIELD=COLUMN", help="Read a column of yours as a field.")
    ] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where a JSON object keeps its list of rows: results.items.")
    ] = None,
    passed: Annotated[list[str] | None, typer.Option(metavar="WORD", help="A word that means success.")] = None,
    failed: Annotated[list[str] | None, typer.Option(metavar="WORD", help="A word that means failure.")] = None,
    date_order: Annotated[DateOrder | None, typer.Option(help="How to read 03/04/2026.")] = None,
    decimal: Annotated[DecimalMark | None, typer.Option(help="The decimal mark, for numbers such as 1,234.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For times without a zone, if not UTC: Europe/Paris.")] = None,
    encoding: Encoding = None,
    file_format: Annotated[Format | None, typer.Option("--format", help="If the content does not tell.")] = None,
    repeated_names: Repeats = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how rows would be read; store nothing.")] = False,
    wait: Annotated[bool, typer.Option(help="Return only when the events are learned and queryable.")] = True,
    as_json: AsJson = False,
) -> None:
    """Learn from the runs in JSON, CSV, JUnit and OTLP files.

    Exits 1 if rows were rejected, and 2 if a file could not be read.
    """
    from strop.cli.output import ingest as summary
    from strop.importers.columns import parse_mapping
    from strop.importers.folders import find_files
    from strop.importers.ingestion import Ingestion
    from strop.importers.input_file import STANDARD_INPUT, name_of

    if not files and sys.stdin.isatty():
        raise StropError("name a file or a folder, or pipe events in")
    options = ReadOptions(
        agent=agent,
        revision=revision,
        source=source,
        build=build,
        job=job,
        branch=branch,
        rows=rows,
        operator=operator,
        format=file_format,
        encoding=encoding,
        mapping=parse_mapping(mapping or ()),
        outcomes=dict.fromkeys(passed or (), True) | dict.fromkeys(failed or (), False),
        date_order=date_order,
        decimal=decimal,
        timezone=_zone(timezone) if timezone else None,
        repeated_names=repeated_names,
    ).checked()
    found, others = find_files(files or [STANDARD_INPUT])
    with nullcontext() if dry_run else connected() as connection, Ingestion(connection, options) as ingestion:
        report = ingestion.report
        report.passed_over += map(name_of, others)
        _read(ingestion, found)
        if connection and wait and (report.read or ingestion.restores):
            _learn(connection, ingestion)
        elif ingestion.restores:
            warn("With --no-wait, the export's decisions were not checked: `strop replay --verify` checks the store.")
    if as_json:
        print_json(summary.as_json(report))
    else:
        summary.print_summary(report, dry_run)
    summary.print_warnings(report, dry_run)
    if not report.files:
        raise StropError("none of the files holds runs; name one to see why")
    raise typer.Exit(2 if any(file.error for file in report.files) else 1 if report.rejected else 0)


def _zone(name: str) -> tzinfo:
    from datetime import datetime
    from zoneinfo import ZoneInfo

    try:
        return (datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else None) or ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        raise StropError(f"--timezone {name}: give a name such as Europe/Paris, or an offset such as +02:00") from None


def _read(ingestion: "Ingestion", found: "list[Found]") -> None:
    is_sized = all(it.path.is_file() for it in found)
    total, done = sum(it.path.stat().st_size for it in found) if is_sized else None, 0
    with progress("Reading", total) as advance:

        def on_read(size: int) -> None:
            nonlocal done
            done += size
            advance(done)

        for it in found:
            ingestion.read(it, on_read)
        ingestion.flush()


def _learn(connection: "Connection", ingestion: "Ingestion") -> None:
    if connection.store and connection.store.settings.kafka:
        warn("The events are safe in Kafka. Waiting for the workers to learn them (--no-wait skips this).")
    total = ingestion.report.read
    with progress("Learning", total) as advance:
        connection.events().learn(lambda left: advance(max(0, total - left)))
    ingestion.count_results(connection)
