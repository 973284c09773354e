"""`strop sql`."""

import csv
import json
import sys
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from io import BytesIO
from itertools import islice
from types import SimpleNamespace
from typing import Annotated, Any, Literal, cast

import typer

from strop.cli.calling import connected
from strop.cli.stopping import ended_at_once_by_ctrl_c
from strop.cli.terminal import print_table, until_output_closes, warn
from strop.formats import printable

app = typer.Typer()

_TABLE_ROWS = 1_000
_FORMULA_STARTS = ("=", "+", "-", "@")
OutputFormat = Literal["table", "jsonl", "csv"]


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT in ClickHouse SQL, or SHOW TABLES, or DESCRIBE VIEW_NAME.")],
    output_format: Annotated[OutputFormat, typer.Option("--format", help="How to print rows.")] = "table",
) -> None:
    """Query the views, read-only."""
    from strop.app.sql import run_sql

    rows_as = "objects" if output_format == "jsonl" else "arrays"
    limit = _TABLE_ROWS + 1 if output_format == "table" else None
    with connected() as connection, until_output_closes(), ended_at_once_by_ctrl_c(), ExitStack() as stack:
        stream = connection.call(run_sql, query=query, rows_as=rows_as, limit=limit)
        stack.callback(cast(Generator[bytes], stream).close)
        lines = (line for piece in stream for line in BytesIO(piece))
        if output_format == "table":
            _print_rows(map(json.loads, lines))
        elif output_format == "csv":
            _print_csv(map(json.loads, lines))
        elif sys.stdout.isatty():
            sys.stdout.writelines(printable(line.decode()) for line in lines)
        else:
            sys.stdout.buffer.writelines(stream)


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
