"""A file's lines, in batches, whatever ends them."""

from collections.abc import Iterable, Iterator

from strop.importers.input_file import BATCH_ROWS


def read_lines(chunks: Iterable[bytes], most_bytes: int) -> Iterator[list[bytes]]:
    """Without their ends. A line over the limit loses its middle, and stays over it."""
    rest = b""
    for chunk in chunks:
        # A carriage return at the very end may be half of a Windows line end.
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)) + 1
        if not end:
            rest += chunk if len(rest) <= most_bytes else b"\r" * chunk.endswith(b"\r")
            continue
        text, rest = b"".join((rest, memoryview(chunk)[:end])), chunk[end:]
        # Splitting at one known byte is quicker.
        lines = text.splitlines() if b"\r" in text else text.split(b"\n")[:-1]
        for start in range(0, len(lines), BATCH_ROWS):
            yield lines[start : start + BATCH_ROWS]
    if rest:
        yield rest.splitlines()
