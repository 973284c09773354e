"""Fits sections of lines to one screen."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil

from strop.cli.tables import clipped, display_width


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


def fitted(sections: list[Section], width: int, height: int) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is a heading. Each section gains an item in turn until the screen is full."""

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
