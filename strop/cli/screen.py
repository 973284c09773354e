"""Fits sections of lines to one screen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import ceil

from strop.cli.tables import display_width
from strop.cli.terminal import printable

_GAP = "  "
_NARROWEST_COLUMN = 8


@dataclass
class Section:
    """Shows its heading, and as many of its items as there is room for. An item is one or more lines."""

    heading: str
    items: list[list[str]]
    total: int = 0
    shown: int = field(default=1, init=False)

    def title(self, width: int) -> str:
        total = max(self.total, len(self.items))
        count = f" ({self.shown} of {total:,})" if self.shown < total else ""
        return clipped(self.heading, width - len(count)) + count


def clipped(text: str, width: int) -> str:
    line = printable(text).replace("\n", " ").replace("\t", " ")
    if display_width(line) <= width:
        return line
    used = accumulate(map(display_width, line))
    return "".join(character for character, end in zip(line, used, strict=True) if end < width) + "…"


def aligned(rows: Sequence[Sequence[str]], sides: str, width: int) -> list[str]:
    """`sides` has < or > for each column. The widest text columns give way until the rows fit."""
    cells = [[clipped(cell, width) for cell in row] for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*cells, strict=True)]
    text_columns = [at for at, side in enumerate(sides) if side == "<"]
    for _ in range(sum(size + len(_GAP) for size in widths if size) - len(_GAP) - width if cells else 0):
        widest = max(text_columns, key=widths.__getitem__)
        widths[widest] -= widths[widest] > _NARROWEST_COLUMN

    def padded(cell: str, size: int, side: str) -> str:
        text = clipped(cell, size)
        return text + " " * (size - display_width(text)) if side == "<" else text.rjust(size)

    return [
        _GAP.join(padded(*column) for column in zip(row, widths, sides, strict=True) if column[1]).rstrip()
        for row in cells
    ]


def fitted(sections: list[Section], width: int, height: int) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is a heading. The sections take turns at the room that is left."""

    def lines_of(item: list[str]) -> int:
        return sum(max(1, ceil(display_width(line) / width)) for line in item)

    sections = [section for section in sections if section.items]
    room = height - sum(1 + lines_of(section.items[0]) for section in sections)
    wanted = sum(lines_of(item) for section in sections for item in section.items[1:3])
    is_spaced = room - wanted >= len(sections)
    room -= len(sections) * is_spaced
    for turn in range(1, max((len(section.items) for section in sections), default=0)):
        for section in sections:
            if section.shown == turn < len(section.items) and (cost := lines_of(section.items[turn])) <= room:
                section.shown, room = turn + 1, room - cost
    for section in sections:
        yield section.title(width), True
        yield from ((line, False) for item in section.items[: section.shown] for line in item)
        if is_spaced:
            yield "", False
