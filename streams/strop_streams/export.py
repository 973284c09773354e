"""A store's two logs as JSON Lines. `ingest --operator` reads the events back, and skips the other lines."""

from collections.abc import Iterator

import msgspec

from strop_schemas.json_codec import encode_lines
from strop_streams.log import Log

EXPORT_VERSION = 1
HEADER_TYPE = "export"
DECISION_TYPE = "decision"


def export_lines(log: Log) -> Iterator[bytes]:
    """A header, the decisions, then the events: read in that order, the events cover every decision."""
    yield encode_json_line({"type": HEADER_TYPE, "version": EXPORT_VERSION})
    for decisions, _ in log.read_decisions({}):
        yield b"".join(encode_json_line({"type": DECISION_TYPE, **vars(decision)}) for decision in decisions)
    for batch in log.read({}, log.ends()):
        yield encode_lines(batch.events)


def encode_json_line(fields: object) -> bytes:
    return msgspec.json.encode(fields) + b"\n"
