"""Finds a table's header and separator: the row, and the way of splitting it, that names most of a run's fields."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from strop.formats import one_line
from strop.importers.columns import Columns
from strop.importers.input_file import OtherKindOfFile, Unreadable
from strop.importers.options import ReadOptions
from strop_schemas import limits

HEADER_WITHIN_LINES = 100
_SEPARATORS = ",;\t|"


class Header(NamedTuple):
    separator: str
    names: list[str]
    fields: set[str]
    first_line: int
    last_line: int


def _candidates(lines: Sequence[str], columns: Columns) -> Iterator[Header]:
    for separator in _SEPARATORS:
        reader, widest, last_line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0, 0
        with suppress(csv.Error):
            for cells in reader:
                names = [cell.strip() for cell in cells[: limits.TABLE_COLUMNS + 1]]
                fields = {
                    field for name in names if len(name) <= limits.TEXT_CHARS for field in columns.fields_of(name)
                }
                width = sum(map(bool, names))
                # One name alone may be a value, as "success" is in a column of results.
                if len(fields) > 1 or width > widest:
                    yield Header(separator, names, fields, last_line + 1, reader.line_num)
                widest, last_line = max(widest, width), reader.line_num


def find_header(lines: Sequence[str], options: ReadOptions) -> Header | None:
    """None if there are only blank lines. Raises Unreadable if the table lacks a column that it needs."""
    columns = Columns(options.mapping)
    header = max(_candidates(lines, columns), key=lambda it: (len(it.fields), len(it.names)), default=None)
    if header is None:
        return None
    if len(header.names) > limits.TABLE_COLUMNS:
        raise Unreadable(f"the table has more than {limits.TABLE_COLUMNS:,} columns")
    found = f"line {header.first_line} has {one_line(', '.join(filter(None, header.names)), 300)}"
    for column in columns.missing_from(header.names):
        raise Unreadable(f"--map names the column {column!r}, but {found}")
    if "success" not in header.fields:
        kind = Unreadable if header.fields else OtherKindOfFile
        raise kind(f"no column is named success: name yours with --map success=COLUMN ({found})")
    if "agent" not in header.fields and not options.agent:
        raise Unreadable(f"no column is named agent: pass --agent NAME or --map agent=COLUMN ({found})")
    return header
