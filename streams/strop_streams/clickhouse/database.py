"""Connections to Strop's database."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast
from urllib.parse import unquote, urlsplit

import clickhouse_connect
import msgspec
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError
from urllib3.exceptions import HTTPError

from strop_schemas.errors import StropError, Unreachable
from strop_streams.settings import Settings

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]

DEFAULT_DATABASE = "strop"
_SERVER_TIMEOUT_SECONDS = 120
# A server that says one of these is overloaded or restarting, and the same request can work later.
_PASSING_TROUBLE = re.compile(
    r"TOO_MANY_PARTS|TOO_MANY_SIMULTANEOUS_QUERIES|NOT_ENOUGH_SPACE|TABLE_IS_READ_ONLY|QUERY_WAS_CANCELLED|ABORTED"
)
_JSON_SETTINGS = {
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_escape_forward_slashes": 0,
    "output_format_json_validate_utf8": 1,
    "date_time_output_format": "iso",
}
# Compiling stalls a query now and then for longer than it ever saves Strop's own.
_NO_COMPILING = {"compile_expressions": 0, "compile_aggregate_expressions": 0, "compile_sort_description": 0}

_Role = Literal["writer", "reader", "guest"]
_RoleSettings = dict[_Role, Mapping[str, Any]]
# `readonly` comes last, since 1 refuses every later change. A guest runs SQL that a user typed.
_SETTINGS: _RoleSettings = {
    "writer": {},
    "reader": {**_JSON_SETTINGS, **_NO_COMPILING, "readonly": 2},
    "guest": {**_JSON_SETTINGS, "readonly": 1},
}
# Planning takes most of a page's time, and this saves a quarter of it. ClickHouse calls it experimental, so it is only
# for Strop's own queries on chDB, which the tests run.
_EMBEDDED_SETTINGS: _RoleSettings = {**_SETTINGS, "reader": {"analyzer_inline_views": 1, **_SETTINGS["reader"]}}


class Database:
    """Safe to share between threads. Raises Unreachable if ClickHouse is away, and StropError if it refuses."""

    def __init__(self, connect: Callable[..., Client], name: str, address: str, settings: _RoleSettings) -> None:
        self.name = name
        self.address = address
        self._connect, self._settings = connect, settings
        self._idle: dict[_Role, list[Client]] = {role: [] for role in _SETTINGS}

    @classmethod
    def embedded(cls, folder: Path) -> Self:
        def connect(**options: Any) -> Client:
            return clickhouse_connect.get_client(interface="chdb", path=str(folder), **options)

        return cls(connect, DEFAULT_DATABASE, str(folder), _EMBEDDED_SETTINGS)

    @classmethod
    def server(cls, settings: Settings) -> Self:
        try:
            url = urlsplit(settings.clickhouse or "")
            port = url.port or {"http": 8123, "https": 8443}[url.scheme]
        except (KeyError, ValueError):
            raise StropError("STROP_CLICKHOUSE must be a URL, such as http://localhost:8123/strop") from None

        def connect(**options: Any) -> Client:
            return clickhouse_connect.get_client(
                interface=url.scheme,
                host=url.hostname,
                port=port,
                username=unquote(url.username or "default"),
                password=settings.clickhouse_password or unquote(url.password or ""),
                ca_cert=settings.clickhouse_ca,
                autogenerate_session_id=False,
                send_receive_timeout=_SERVER_TIMEOUT_SECONDS,
                **options,
            )

        return cls(connect, url.path.strip("/") or DEFAULT_DATABASE, f"{url.hostname}:{port}", _SETTINGS)

    def query(self, sql: str, /, **parameters: Any) -> list[Row]:
        """Rows as JSON values. Users' text goes in parameters, named in the SQL as `{agent:String}`."""
        return msgspec.json.Decoder(Row).decode_lines(self.fetch(sql, "JSONEachRow", parameters))

    def query_with_total(self, sql: str, /, **parameters: Any) -> tuple[list[Row], int]:
        """For a query that ends in ORDER BY and LIMIT: its rows, and how many there would be without the limit.

        Unlike `count() OVER ()`, this lets ClickHouse work out most columns for the returned rows only.
        """
        answer = msgspec.json.decode(self.fetch(f"{sql} SETTINGS exact_rows_before_limit = 1", "JSON", parameters))
        return answer["data"], answer.get("rows_before_limit_at_least", 0)

    def fetch(self, sql: str, output_format: str, parameters: Mapping[str, Any] | None = None) -> bytes:
        with self._client("reader") as client:
            return bytes(client.raw_query(sql, dict(parameters or {}), fmt=output_format))

    def stream_lines(self, sql: str, output_format: str) -> Iterator[bytes]:
        """The result of a user's query, a line at a time, so that its size is no limit."""
        with self._client("guest") as client, client.raw_stream(sql, fmt=output_format) as stream:
            # urllib3 would close the response at its end, which the buffer takes for an error.
            setattr(stream, "auto_close", False)  # noqa: B010
            yield from io.BufferedReader(cast(io.RawIOBase, stream))

    def execute(self, sql: str, /, **parameters: Any) -> None:
        with self._client("writer") as client:
            client.command(sql, parameters)

    def insert(self, table: str, rows: "pa.Table") -> None:
        with self._client("writer") as client:
            client.insert_arrow(table, rows)

    def close(self) -> None:
        for clients in self._idle.values():
            while clients:
                clients.pop().close()

    @contextmanager
    def _client(self, role: _Role) -> Iterator[Client]:
        try:
            try:
                client = self._idle[role].pop()
            except IndexError:
                client = self._open(self._settings[role])
            try:
                yield client
            finally:
                self._idle[role].append(client)
        except ClickHouseError as error:
            raise self._in_one_line(error) from None
        except HTTPError:
            raise Unreachable(f"ClickHouse at {self.address} stopped answering") from None

    def _in_one_line(self, error: ClickHouseError) -> StropError:
        if "DB::Exception" not in str(error):
            untrusted = ", or STROP_CLICKHOUSE_CA does not vouch for it" * ("CERTIFICATE_VERIFY" in str(error))
            if isinstance(error, OperationalError) or re.search(r"\b50[234]\b", str(error)):
                return Unreachable(f"ClickHouse at {self.address} does not answer{untrusted}")
        cause = re.sub(r"(?s)^.*?DB::Exception: | \(version .*$| \(for url .*$", "", str(error))
        kind = Unreachable if _PASSING_TROUBLE.search(cause[-100:]) else StropError
        return kind(f"ClickHouse: {' '.join(cause.split())[:1000]}")

    def _open(self, settings: Mapping[str, Any]) -> Client:
        client = self._connect()
        if not client.command(f"EXISTS DATABASE {quote_identifier(self.name)}"):
            client.command(f"CREATE DATABASE IF NOT EXISTS {quote_identifier(self.name)}")
        client.database = self.name
        for name, value in settings.items():
            client.set_client_setting(name, value)
        return client
