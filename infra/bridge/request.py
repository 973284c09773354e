"""From an HTTP request's URL and body to a statement, its data, parameters and settings."""

import email.policy
import gzip
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from email.message import Message
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa

from infra.bridge.errors import QueryError

# URL parameters that belong to the HTTP interface. Any other is a setting.
_NOT_SETTINGS = {
    "buffer_size",
    "client_protocol_version",
    "database",
    "default_format",
    "password",
    "query",
    "query_id",
    "quota_key",
    "session_check",
    "session_id",
    "session_timeout",
    "user",
    "wait_end_of_query",
}

_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "identity": lambda body: body,
    "gzip": gzip.decompress,
    "deflate": zlib.decompress,
    "lz4": lambda body: pa.input_stream(pa.py_buffer(body), "lz4").read(),
    "zstd": lambda body: pa.input_stream(pa.py_buffer(body), "zstd").read(),
    "br": lambda body: pa.input_stream(pa.py_buffer(body), "brotli").read(),
}

_QUOTED_OR_COMMENT = re.compile(
    rb"""(['"`])(?:\\.|(?!\1)[^\\])*+\1?|\$\$.*?(?:\$\$|\Z)|(?:--|//|\#[ !])[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL
)
_READ = re.compile(rb"[\s(]*(?:SELECT|WITH|FROM|SHOW|DESC|DESCRIBE|EXISTS|EXPLAIN|CHECK)\b", re.IGNORECASE)
_INSERT = re.compile(rb"\s*INSERT\s", re.IGNORECASE)
_INSERT_SOURCE = re.compile(rb"\b(?:SELECT|VALUES)\b|\sFORMAT\s+(?!SELECT|FROM)(\w+)[ \t]*\r?\n?", re.IGNORECASE)
_OUTPUT_FORMAT = re.compile(rb"\bFORMAT\s+(\w+)[\s;]*\Z", re.IGNORECASE)
_MAX_QUERY_SIZE = 262_144


@dataclass(frozen=True)
class Request:
    statement: bytes
    format: str
    """Of `data` if there is any, else of the result."""
    default_format: str
    data: bytes | None
    """What follows `INSERT ... FORMAT name`. The statement then ends before FORMAT."""
    database: str | None
    parameters: dict[str, str]
    settings: dict[str, str]

    @property
    def returns_rows(self) -> bool:
        return _READ.match(_keywords(self.statement)) is not None


def parse_request(method: str, url: str, headers: Message, body: bytes) -> Request:
    fields = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
    encoding = headers.get("Content-Encoding", "identity")
    if encoding not in _DECOMPRESSORS:
        raise QueryError.named(48, "NOT_IMPLEMENTED", f"Unknown Content-Encoding {encoding}")
    body = _DECOMPRESSORS[encoding](body)
    if headers.get_content_type() == "multipart/form-data":
        fields |= _form_fields(headers["Content-Type"], body)
        body = b""
    text = fields["query"].encode() + b"\n" + body if fields.get("query") else body

    parameters = {name.removeprefix("param_"): value for name, value in fields.items() if name.startswith("param_")}
    settings = {
        name: value for name, value in fields.items() if not (name in _NOT_SETTINGS or name.startswith("param_"))
    }
    if method == "GET" and settings.get("readonly") != "1":
        settings["readonly"] = "2"
    default_format = fields.get("default_format", "TabSeparated")
    statement, named_format, data = _split(text)
    return Request(
        statement,
        named_format or default_format,
        default_format,
        data,
        fields.get("database") or headers.get("X-ClickHouse-Database"),
        parameters,
        settings,
    )


def _form_fields(content_type: str, body: bytes) -> dict[str, str]:
    """The client sends a form when the parameters are too long for a URL."""
    form = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body, policy=email.policy.HTTP)
    fields = {}
    for part in form.iter_parts():
        value = part.get_payload(decode=True)
        if part.get_filename() or not isinstance(value, bytes):
            raise QueryError.named(48, "NOT_IMPLEMENTED", "The bridge takes no external data")
        fields[str(part.get_param("name", header="Content-Disposition"))] = value.decode()
    return fields


def _split(text: bytes) -> tuple[bytes, str | None, bytes | None]:
    """Return the statement, the format that it names, and the data that follows it."""
    # A short look first: blanking the binary data after an INSERT would cost more than inserting it.
    for length in (1024, _MAX_QUERY_SIZE):
        head = _keywords(text[:length])
        source = _INSERT_SOURCE.search(head) if _INSERT.match(head) else None
        if source and source.end() < length:
            if not source[1]:
                break
            # Blanked data looks like spaces, so find where the data starts in the text itself.
            clause = _INSERT_SOURCE.match(text, source.start()) or source
            return text[: source.start()], source[1].decode(), text[clause.end() :]
    keywords = _keywords(text)
    _refuse_what_only_chdb_allows(keywords)
    named = _OUTPUT_FORMAT.search(keywords)
    return text, named[1].decode() if named else None, None


def _keywords(text: bytes) -> bytes:
    """The text at the same length, with strings and quoted names as question marks and comments as spaces."""
    return _QUOTED_OR_COMMENT.sub(lambda found: (b"?" if found[1] else b" ") * len(found[0]), text)


def _refuse_what_only_chdb_allows(keywords: bytes) -> None:
    if not keywords.strip():
        raise QueryError.named(62, "SYNTAX_ERROR", "Empty query")
    if b";" in keywords.rstrip(b"; \t\r\n"):
        raise QueryError.named(62, "SYNTAX_ERROR", "Syntax error (Multi-statements are not allowed)")
    if re.search(rb"\bINTO\s+OUTFILE\b", keywords, re.IGNORECASE):
        raise QueryError.named(358, "INTO_OUTFILE_NOT_ALLOWED", "INTO OUTFILE is not allowed")
