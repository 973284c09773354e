"""`strop sql`."""

import csv
import json
import sys
from collections.abc import Iterable
from enum import StrEnum
from itertools import islice
from typing import Annotated, Any

import typer

from strop.commands import current_store
from strop.terminal import print_table, printable, warn

app = typer.Typer()

_TABLE_ROWS = 1_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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
    from strop_streams.clickhouse.user_sql import checked_query

    with current_store() as store, store.database() as database:
        statement = checked_query(database, query)
        if output_format is OutputFormat.jsonl:
            sys.stdout.buffer.writelines(database.stream_lines(statement, "JSONEachRow"))
            return
        rows = map(json.loads, database.stream_lines(statement, "JSONCompactEachRowWithNames"))
        if output_format is OutputFormat.csv:
            csv.writer(sys.stdout, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
        else:
            _print_rows(rows)


def _print_rows(rows: Iterable[list[Any]]) -> None:
    columns, *shown = list(islice(rows, _TABLE_ROWS + 2)) or [[]]
    print_table(columns, [list(map(_as_text, row)) for row in shown[:_TABLE_ROWS]])
    if len(shown) > _TABLE_ROWS:
        warn(f"Only the first {_TABLE_ROWS:,} rows are shown: use --format jsonl or csv for all.")


def _as_text(cell: Any) -> str | None:
    return cell if cell is None or isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def _csv_cell(cell: Any) -> str | None:
    if not isinstance(cell, str):
        return _as_text(cell)
    # A spreadsheet would run such text as a formula.
    text = "'" + cell if cell.startswith(_FORMULA_STARTS) else cell
    return printable(text) if sys.stdout.isatty() else text
