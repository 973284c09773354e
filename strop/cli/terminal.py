"""What commands print. Users' text stays text: no markup is read in it and no control character gets through."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# Output that goes to a file or a pipe is not wrapped.
_UNWRAPPED_WIDTH = 100_000
_GAP = "   "


def printable(text: object) -> str:
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], str(text))


@contextmanager
def until_output_closes(on_close: Callable[[], None] = lambda: None) -> Iterator[None]:
    """A reader such as `head` may leave early. That ends the block quietly, and the command keeps its exit code."""
    try:
        yield
    except BrokenPipeError:
        # Later writes, and Python's flush at exit, would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        on_close()


def write(text: str) -> None:
    """As it is, so only for text that holds no control character of a user's."""
    with until_output_closes():
        sys.stdout.write(text)


def say(text: str = "") -> None:
    write(printable(text) + "\n")


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: Any) -> None:
    """JSON values, and the results of `strop.app` at any depth."""
    write(json.dumps(value, indent=2, default=_as_json_value) + "\n")


def _as_json_value(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Cells are printed as given, None as a dash. Columns that hold only amounts are set to the right."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [["-" if cell is None else printable(cell) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(columns):
        is_amount = all(re.fullmatch(r"[-+$\d.,]+(?:%| ?(?:ms|s|min))?", row[index]) for row in cells)
        table.add_column(Text(printable(name)), justify="right" if is_amount else "left", overflow="fold")
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH)
    widths = [max(map(cell_len, column)) for column in zip(map(printable, columns), *cells, strict=True)]
    lines = []
    # Rich takes 0.1 ms a cell, so it draws only the heading of a table that needs no wrapping.
    if sum(widths) + len(_GAP) * (len(widths) - 1) <= console.width and all("".join(it).isprintable() for it in cells):
        for column, width in zip(table.columns, widths, strict=True):
            column.width = width
        for row in cells:
            spaces = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
            parts = zip(table.columns, row, spaces, strict=True)
            lines.append(_GAP.join(gap + cell if it.justify == "right" else cell + gap for it, cell, gap in parts))
    else:
        for row in cells:
            table.add_row(*map(Text, row))
    with until_output_closes():
        # Or Rich would, and it exits 1 if the reader has left.
        sys.stdout.flush()
    with console.capture() as drawn:
        if title:
            console.print(Text(printable(title), style="bold"))
        console.print(table)
    write("".join(line.rstrip() + "\n" for line in drawn.get().splitlines() + lines))


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal's standard error, and nothing elsewhere. Call what it yields with the amount done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(description)), total=total)
        yield lambda done: bar.update(task, completed=done)
