"""What commands print. Users' text stays text: no markup is read in it and no control character gets through."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from shutil import get_terminal_size
from typing import Any

from strop.cli.tables import table_lines
from strop.formats import printable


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
    """Print without escaping. Text from users goes through `say`."""
    with until_output_closes():
        sys.stdout.write(text)


def say(text: str = "") -> None:
    write(printable(text) + "\n")


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def warn_of_more(count: int, noun: str) -> None:
    if count > 0:
        warn(f"{count:,} more {noun}: raise --limit to see them.")


def print_json(value: Any) -> None:
    """JSON values, and the results of `strop.app` at any depth."""
    write(json.dumps(value, indent=2, default=_as_json_value) + "\n")


def _as_json_value(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Cells are printed as given, None as a dash. On a terminal, the widest columns wrap until the table fits."""
    cells = [["-" if cell is None else printable(cell) for cell in row] for row in rows]
    is_terminal = sys.stdout.isatty()
    lines = table_lines([printable(it) for it in columns], cells, get_terminal_size().columns if is_terminal else None)
    if title:
        lines.insert(0, f"\x1b[1m{printable(title)}\x1b[0m" if is_terminal else printable(title))
    write("".join(line + "\n" for line in lines))


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A line on a terminal's standard error, and nothing elsewhere. Call what it yields with the amount done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return

    def show(text: str) -> None:
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)

    label = printable(description)
    show(f"{label}...")
    try:
        yield lambda done: show(f"{label}... {min(1, done / total):.0%}" if total else f"{label}... {done:,.0f}")
    finally:
        show("")
