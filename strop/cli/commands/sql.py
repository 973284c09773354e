"""`strop sql`."""

import csv
import json
import sys
from collections.abc import Generator, Iterable
from contextlib import closing
from enum import StrEnum
from itertools import islice
from types import SimpleNamespace
from typing import Annotated, Any, cast

import typer

from strop.cli.stopping import ended_at_once_by_ctrl_c
from strop.cli.terminal import print_table, printable, until_output_closes, warn
from strop.stores import current_store

app = typer.Typer()

_TABLE_ROWS = 1_000
_HELD_BYTES = 16 * 2**20
_FORMULA_STARTS = ("=", "+", "-", "@")


class OutputFormat(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT in ClickHouse SQL, or SHOW TABLES, or DESCRIBE VIEW_NAME.")],
    output_format: Annotated[OutputFormat, typer.Option("--format", help="How to print rows.")] = OutputFormat.table,
) -> None:
    """Query the views, read-only."""
    with closing(_result_lines(query, output_format)) as lines, until_output_closes():
        if output_format is OutputFormat.table:
            _print_rows(map(json.loads, lines))
        elif output_format is OutputFormat.csv:
            _print_csv(map(json.loads, lines))
        elif sys.stdout.isatty():
            sys.stdout.writelines(printable(line.decode()) for line in lines)
        else:
            sys.stdout.buffer.writelines(lines)


def _result_lines(query: str, output_format: OutputFormat) -> Generator[bytes]:
    """All but a very large result come after the store is closed, so that a pager holds up no other process."""
    from strop_streams.clickhouse.user_sql import checked_query

    wire_format = "JSONEachRow" if output_format is OutputFormat.jsonl else "JSONCompactEachRowWithNames"
    held, size = [], 0
    with current_store() as store, store.database() as database, ended_at_once_by_ctrl_c():
        stream = database.stream_lines(checked_query(database, query), wire_format)
        with closing(cast(Generator[bytes], stream)):
            for line in islice(stream, _TABLE_ROWS + 2 if output_format is OutputFormat.table else None):
                held.append(line)
                if (size := size + len(line)) > _HELD_BYTES:
                    yield from held
                    held, size = [], 0
    yield from held


def _print_rows(rows: Iterable[list[Any]]) -> None:
    columns, *shown = list(islice(rows, _TABLE_ROWS + 2)) or [[]]
    print_table(columns, [list(map(_as_text, row)) for row in shown[:_TABLE_ROWS]])
    if len(shown) > _TABLE_ROWS:
        warn(f"Only the first {_TABLE_ROWS:,} rows are shown: use --format jsonl or csv for all.")


def _print_csv(rows: Iterable[list[Any]]) -> None:
    # Only with its own line ending does the writer quote a carriage return, after which a formula could start.
    lines = SimpleNamespace(write=lambda line: print(line.removesuffix("\r\n")))
    csv.writer(lines).writerows(map(_csv_cell, row) for row in rows)


def _as_text(cell: Any) -> str | None:
    return cell if cell is None or isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def _csv_cell(cell: Any) -> str | None:
    if not isinstance(cell, str):
        return _as_text(cell)
    # A spreadsheet would run such text as a formula.
    text = "'" + cell if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(_FORMULA_STARTS) else cell
    return printable(text) if sys.stdout.isatty() else text
