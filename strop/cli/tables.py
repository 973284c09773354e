"""Lays out a table as lines of text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, compress, zip_longest
from textwrap import wrap

from strop.formats import printable

_NARROWEST = 6
_AMOUNT = re.compile(r"[-+$\d.,]+(?:%| ?(?:ms|s|min))?")


def table_lines(heading: Sequence[str], rows: Sequence[Sequence[str]], most_width: int | None) -> list[str]:
    """Under a heading and a rule. Amounts are set to the right, and cells that are too wide wrap."""
    sides = "".join(">" if all(_AMOUNT.fullmatch(row[at]) for row in rows) else "<" for at in range(len(heading)))
    (top, *body), width = _laid_out([heading, *rows], sides, "   ", most_width, _wrapped, narrowed="<>")
    return [*top, "─" * width, *chain(*body)]


def aligned(rows: Sequence[Sequence[str]], sides: str, most_width: int) -> list[str]:
    """A line for each row. `sides` has < or > for each column, and text on the left is clipped until the rows fit."""
    cells = [[clipped(cell, most_width) for cell in row] for row in rows]
    lines, _ = _laid_out(cells, sides, "  ", most_width, lambda line, limit: [clipped(line, limit)], narrowed="<")
    return list(chain(*lines))


def clipped(text: str, width: int) -> str:
    line = printable(text).replace("\n", " ").replace("\t", " ")
    if display_width(line) <= width:
        return line
    used = accumulate(map(display_width, line))
    return "".join(character for character, end in zip(line, used, strict=True) if end < width) + "…"


def _laid_out(
    rows: Sequence[Sequence[str]],
    sides: str,
    gap: str,
    most_width: int | None,
    fit: Callable[[str, int], list[str]],
    narrowed: str,
) -> tuple[list[list[str]], int]:
    """Each row's lines, and their width. The widest columns of the sides in `narrowed` give way. Empty ones go."""
    table = [[cell.expandtabs().split("\n") for cell in row] for row in rows]
    widths = _widths(table)
    gaps = len(gap) * (sum(map(bool, widths)) - 1)

    def limited_to(limit: int) -> list[int]:
        return [min(it, limit) if side in narrowed else it for it, side in zip(widths, sides, strict=True)]

    if most_width and sum(widths) + gaps > most_width:
        fitting = (it for it in range(most_width, _NARROWEST, -1) if sum(limited_to(it)) + gaps <= most_width)
        limits = limited_to(next(fitting, _NARROWEST))
        for row in table:
            row[:] = ([it for line in cell for it in fit(line, limit)] for cell, limit in zip(row, limits, strict=True))
        widths = _widths(table)

    def drawn(line: Sequence[str]) -> str:
        return gap.join(compress(map(_padded, line, widths, sides), widths)).rstrip()

    return [list(map(drawn, zip_longest(*row, fillvalue=""))) for row in table], sum(widths) + gaps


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


def _padded(text: str, width: int, side: str) -> str:
    gap = " " * (width - display_width(text))
    return gap + text if side == ">" else text + gap
