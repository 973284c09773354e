"""The JSON values in a file, as bytes with their line numbers: one a line, in arrays, or spread over lines."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from strop.importers.input_file import BATCH_ROWS, Unreadable
from strop.importers.lines import read_lines
from strop_schemas import limits

# Line numbers, and the value that starts on each.
Values = tuple[Sequence[int], list[bytes]]

_BETWEEN_VALUES = re.compile(r"[\s,]*")
# An error this near the end of what has been read may be a token that the next piece completes.
_LONGEST_TOKEN = 16


def values_by_line(chunks: Iterable[bytes]) -> Iterator[Values]:
    first = 1
    for lines in read_lines(chunks, limits.DOCUMENT_BYTES):
        yield range(first, first + len(lines)), lines
        first += len(lines)


def values_by_syntax(chunks: Iterable[bytes]) -> Iterator[Values]:
    """The elements of top-level arrays, and other top-level values. Raises Unreadable where the syntax breaks."""
    splitter = _Splitter()
    # Bytes that are not UTF-8 pass through, so that only the value that holds them is rejected.
    for text in codecs.iterdecode(chunks, "utf-8", "surrogateescape"):
        yield from splitter.split(text, is_last=False)
    yield from splitter.split("", is_last=True)


class _Splitter:
    """Lets the standard library's decoder find where each value ends."""

    def __init__(self) -> None:
        self._decode = json.JSONDecoder(parse_float=str, parse_int=str, strict=False).raw_decode
        self._rest, self._line, self._is_in_array = "", 1, False

    def split(self, more: str, is_last: bool) -> Iterator[Values]:
        text, at, counted, problem = self._rest + more, 0, 0, None
        lines: list[int] = []
        values: list[bytes] = []
        while (at := _BETWEEN_VALUES.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            if text[at] == ("]" if self._is_in_array else "["):
                self._is_in_array, at = not self._is_in_array, at + 1
                continue
            self._line, counted = self._line + text.count("\n", counted, at), at
            try:
                _, end = self._decode(text, at)
            except json.JSONDecodeError as error:
                if is_last or not (error.msg.startswith("Unterminated") or len(text) - error.pos < _LONGEST_TOKEN):
                    line = self._line + text.count("\n", at, error.pos)
                    problem = f"line {line}: not valid JSON: {error.msg.removesuffix(' starting at')}"
                break
            except RecursionError:
                problem = f"line {self._line}: JSON is nested more than {limits.NESTING} deep"
                break
            if len(text) - end < _LONGEST_TOKEN and not is_last:
                break
            lines.append(self._line)
            values.append(text[at:end].encode(errors="surrogateescape"))
            at = end
            if len(values) == BATCH_ROWS:
                yield lines, values
                lines, values = [], []
        self._line, self._rest = self._line + text.count("\n", counted, at), text[at:]
        yield lines, values
        if len(self._rest) > limits.DOCUMENT_BYTES:
            problem = problem or f"line {self._line}: a JSON value is longer than {limits.DOCUMENT_BYTES:,} bytes"
        if is_last and self._is_in_array:
            problem = problem or "the JSON array is never closed: the file is cut off"
        if problem:
            raise Unreadable(problem)
