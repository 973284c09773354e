"""A file or standard input, gzipped or not, as pieces of UTF-8."""

import codecs
import gzip
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from strop_schemas import limits
from strop_schemas.errors import StropError

STANDARD_INPUT = Path("-")
CHUNK_BYTES = 4 * 2**20
# With CHUNK_BYTES, this bounds what a reader holds at once.
BATCH_ROWS = 20_000
ENCODING_ADVICE = "name the file's encoding, such as --encoding cp1252"

_GZIP_MAGIC = b"\x1f\x8b"


class Unreadable(StropError):
    """The rest of a file cannot be read. The message leaves the file's name to whoever reports it."""


class OtherKindOfFile(Unreadable):
    """A file that holds no runs at all, as folders of reports often have beside them."""


def name_of(path: Path) -> str:
    """Safe to log and print, whatever bytes the name has."""
    return "standard input" if path == STANDARD_INPUT else str(path).encode(errors="backslashreplace").decode()


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


class _Stored:
    """The bytes as they are stored: counted, and with the first few read ahead, since a pipe cannot go back."""

    def __init__(self, file: BinaryIO, on_read: Callable[[int], None]) -> None:
        self._file, self._on_read = file, on_read
        self.ahead = file.read(len(_GZIP_MAGIC))
        self.count = 0

    def read(self, size: int) -> bytes:
        data, self.ahead = self.ahead[:size], self.ahead[size:]
        data += self._file.read(size - len(data))
        self.count += len(data)
        self._on_read(len(data))
        return data


def _unpacked(stored: _Stored) -> Iterator[bytes]:
    size = 0
    try:
        with gzip.GzipFile(fileobj=stored, mode="rb") as file:  # type: ignore[call-overload]
            while chunk := file.read(CHUNK_BYTES):
                size += len(chunk)
                if size > max(limits.DOCUMENT_BYTES, limits.GZIP_RATIO * stored.count):
                    raise Unreadable(f"it unpacks to over {limits.GZIP_RATIO} times its size; if so meant, unpack it")
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable(f"the gzip data is cut off or damaged: {error}") from None


def _recoded(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        yield from map(str.encode, codecs.iterdecode(chunks, encoding))
    except UnicodeError as error:
        raise Unreadable(f"it is not {encoding} text ({error}): {ENCODING_ADVICE}") from None


class InputFile:
    """What a reader reads, and where it leaves what the user should know of how the file was read."""

    def __init__(self, path: Path, chunks: Iterator[bytes], encoding: str | None = None) -> None:
        self.name, self.suffix = name_of(path), suffix_of(path)
        self.location = str(path if path == STANDARD_INPUT else path.absolute())
        first = next(chunks, b"")
        chunks = chain([first], chunks)
        # Goes by the byte-order mark.
        self.encoding = encoding or json.detect_encoding(first)
        if self.encoding != "utf-8":
            chunks = _recoded(chunks, self.encoding)
        self.head = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        self.chunks: Iterator[bytes] = chain([self.head], chunks)
        # Its events are taken exactly as they were logged.
        self.is_export = False
        # The ids of the latest batch's rejections that the file itself held, as an export does.
        self.carried_over: set[str] = set()
        self.notes: set[str] = set()
        # What a JUnit report shows to have gone wrong outside its tests.
        self.runner_failures: list[str] = []
        self.may_hide_failures = False
        # Each column or JSON field, with the fields of a run that it was read as: none if it was not read.
        self.columns: dict[str, list[str]] = {}


@contextmanager
def open_input(
    path: Path, encoding: str | None = None, on_read: Callable[[int], None] = lambda _: None
) -> Iterator[InputFile]:
    """`on_read` is told the size of each piece of the stored file that is read."""
    try:
        opened = nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb")
    except OSError as error:
        raise Unreadable(error.strerror) from None
    with opened as file:
        stored = _Stored(file, on_read)
        is_gzip = stored.ahead == _GZIP_MAGIC
        yield InputFile(path, _unpacked(stored) if is_gzip else iter(partial(stored.read, CHUNK_BYTES), b""), encoding)
