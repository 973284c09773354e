"""CSV and TSV, as people and spreadsheets save them."""

import csv
import unicodedata
from collections.abc import Iterator
from itertools import chain, islice

from strop.formats import counted
from strop.importers.input_file import BATCH_ROWS, CHUNK_BYTES, ENCODING_ADVICE, InputFile, Unreadable
from strop.importers.lines import read_lines
from strop.importers.options import ReadOptions
from strop.importers.rows import Content, Row, Rows
from strop.importers.table_header import HEADER_WITHIN_LINES, Header, find_header
from strop_schemas import limits
from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_schemas.redaction import is_secret_name
from strop_schemas.redaction_rules import REDACTED


def read_table(file: InputFile, options: ReadOptions) -> Iterator[list[AnyEvent]]:
    csv.field_size_limit(limits.RAW_EVENT_BYTES)
    lines, top, size = _text_lines(file), [], 0
    for line in islice(lines, HEADER_WITHIN_LINES):
        top.append(line)
        if (size := size + len(line)) > CHUNK_BYTES // 4:
            break
    header = find_header(top, options)
    if header is None:
        if any(map(str.strip, chain(top, lines))):
            raise Unreadable(f"its first {HEADER_WITHIN_LINES} lines hold no header")
        return
    if above := sum(bool(line.strip(header.separator + " \n")) for line in top[: header.first_line - 1]):
        file.notes.add(f"Passed over {counted(above, 'line')} above the header.")
    # Semicolons are how spreadsheets make room for decimal commas.
    rows = Rows(file, options, decimal_point_is_usual=header.separator != ";")
    table = _Table(header, file)
    names = dict.fromkeys(filter(None, header.names))
    for name in names:
        rows.fields.meet(name, names)
    rows.pass_over("".join(header.names).encode())
    batch, size = [], 0
    for row in table.rows(chain(top[header.last_line :], lines)):
        batch.append(row)
        if (size := size + len(row[1])) > CHUNK_BYTES // 2 or len(batch) == BATCH_ROWS:
            yield rows.read(batch)
            batch, size = [], 0
    yield rows.read(batch)


def _text_lines(file: InputFile) -> Iterator[str]:
    for number, line in enumerate(chain.from_iterable(read_lines(file.chunks, limits.RAW_EVENT_BYTES)), 1):
        try:
            text = line.decode(errors="strict" if len(line) <= limits.RAW_EVENT_BYTES else "replace")
        except UnicodeDecodeError:
            raise Unreadable(f"line {number} is not UTF-8 text: {ENCODING_ADVICE}") from None
        yield unicodedata.normalize("NFC", text) + "\n"


class _Table:
    def __init__(self, header: Header, file: InputFile) -> None:
        self._header, self._notes = header, file.notes
        seen: set[str] = set()
        # Every column needs a name of its own, to be reported or mapped by.
        self._names = []
        for number, name in enumerate(header.names, 1):
            self._names.append(name if name and name not in seen else f"column {number}")
            seen.add(name)
        self._named = max(number for number, name in enumerate(header.names, 1) if name)
        self._secret = [name for name in self._names if is_secret_name(name)]
        # The lines of the row that is being read.
        self._held: list[str] = []
        self._held_chars = 0

    def _hold(self, line: str) -> str:
        self._held_chars = len(line) + (self._held_chars if self._held else 0)
        self._held.append(line)
        if self._held_chars > limits.RAW_EVENT_BYTES:
            raise csv.Error("too large")
        return line

    def rows(self, lines: Iterator[str]) -> Iterator[Row]:
        reader = csv.reader(
            map(self._hold, lines), delimiter=self._header.separator, skipinitialspace=True, strict=True
        )
        number = self._header.last_line + 1
        while True:
            content: Content
            try:
                cells = list(map(str.strip, next(reader)))
                content = self._content_of(cells)
            except StopIteration:
                return
            except csv.Error as error:
                cells, content = [], self._malformed(error)
            text = "".join(self._held)
            for name, cell in zip(self._names, cells, strict=False) if self._secret else ():
                if cell and name in self._secret:
                    text = text.replace(cell.replace('"', '""'), REDACTED)
            if content is not None:
                yield number, text.encode(), content
            number += len(self._held)
            self._held.clear()

    def _content_of(self, cells: list[str]) -> Content:
        if not any(cells) or cells == self._header.names:
            return None
        if any(cells[len(self._names) :]):
            return BadEvent(
                f"the row has {len(cells)} cells and the header {len(self._names)}:"
                f" a value that holds {self._header.separator!r} needs quotes"
            )
        if len(cells) < self._named:
            self._notes.add("Some rows have fewer cells than the header; their last columns were read as empty.")
        return {name: cell for name, cell in zip(self._names, cells, strict=False) if cell}

    def _malformed(self, error: csv.Error) -> BadEvent:
        if self._held_chars > limits.RAW_EVENT_BYTES:
            return BadEvent(f"the row is larger than {limits.RAW_EVENT_BYTES:,} bytes")
        span = f", so {len(self._held):,} lines were taken as this row" if len(self._held) > 1 else ""
        return BadEvent(f"a quote is not closed, or not doubled inside a quoted value ({error}){span}")
