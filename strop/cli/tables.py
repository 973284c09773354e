"""Lays out a table as lines of text."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import zip_longest
from textwrap import wrap

_GAP = "   "
_NARROWEST = 6
_AMOUNT = re.compile(r"[-+$\d.,]+(?:%| ?(?:ms|s|min))?")


def table_lines(heading: Sequence[str], rows: Sequence[Sequence[str]], most_width: int | None) -> list[str]:
    """Columns that hold only amounts are set to the right."""
    is_amount = [all(_AMOUNT.fullmatch(row[index]) for row in rows) for index in range(len(heading))]
    table = [[cell.expandtabs().split("\n") for cell in row] for row in (heading, *rows)]
    widths = _widths(table)
    if most_width and sum(widths) > (room := most_width - len(_GAP) * (len(widths) - 1)):
        fitting = (it for it in range(most_width, _NARROWEST, -1) if sum(min(it, each) for each in widths) <= room)
        limit = next(fitting, _NARROWEST)
        table = [[[part for line in cell for part in _wrapped(line, limit)] for cell in row] for row in table]
        widths = _widths(table)

    def drawn(row: list[list[str]]) -> list[str]:
        lines = zip_longest(*row, fillvalue="")
        return [_GAP.join(map(_padded, line, widths, is_amount)).rstrip() for line in lines]

    rule = "─" * (sum(widths) + len(_GAP) * (len(widths) - 1))
    return [*drawn(table[0]), rule, *(line for row in table[1:] for line in drawn(row))]


def _widths(table: list[list[list[str]]]) -> list[int]:
    return [max(display_width(line) for cell in column for line in cell) for column in zip(*table, strict=True)]


def display_width(text: str) -> int:
    """In a terminal's cells: Chinese takes two, and an accent none."""
    if text.isascii():
        return len(text)
    visible = (it for it in text if unicodedata.category(it) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(it) in "WF" else 1 for it in visible)


def _wrapped(line: str, limit: int) -> list[str]:
    if (width := display_width(line)) <= limit:
        return [line]
    return wrap(line, max(1, limit * len(line) // width), break_on_hyphens=False) or [""]


def _padded(text: str, width: int, to_the_right: bool) -> str:
    gap = " " * (width - display_width(text))
    return gap + text if to_the_right else text + gap
