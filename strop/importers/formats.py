"""Which reader a file needs: as `--format` says, else by how the file starts, else by its name."""

import re
from collections.abc import Iterator

from strop.importers.input_file import InputFile, OtherKindOfFile
from strop.importers.json_events import read_json
from strop.importers.json_values import values_by_line, values_by_syntax
from strop.importers.junit import read_junit
from strop.importers.options import Format, ReadOptions
from strop.importers.tables import read_table
from strop_schemas.events import AnyEvent

SUFFIXES: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "csv",
    ".xml": "junit",
}
# An array of objects, or an object that goes on over indented lines.
_SPREAD_JSON = re.compile(rb"\[\s*(?:[{\]]|\Z)|\{\s*[\r\n]\s*[\"}]|\{[^\r\n]*[,{\[][ \t]*[\r\n]+[ \t]+[\"{]")
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")


def format_of(file: InputFile) -> Format:
    start = file.head.lstrip()[:4096]
    if start.startswith(_ARCHIVES):
        raise OtherKindOfFile("it is a workbook, an archive or Parquet, not text: save it as CSV or JSON Lines")
    by_name = SUFFIXES.get(file.suffix)
    if by_name == "csv":
        return by_name
    if _SPREAD_JSON.match(start):
        return "json"
    if start.startswith(b"{"):
        return "jsonl"
    return "junit" if start.startswith(b"<") else by_name or "csv"


def read_events(file: InputFile, options: ReadOptions) -> Iterator[list[AnyEvent]]:
    """Batches of events, each with an id; a bad row is a `Rejection`. Raises Unreadable."""
    match options.format or format_of(file):
        case "jsonl":
            yield from read_json(values_by_line(file.chunks), file, options)
        case "json":
            yield from read_json(values_by_syntax(file.chunks), file, options)
        case "csv":
            yield from read_table(file, options)
        case "junit":
            yield from map(list, read_junit(file, options))
