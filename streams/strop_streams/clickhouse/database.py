"""Strop's database, in chDB or on a ClickHouse server."""

import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast
from urllib.parse import unquote, urlsplit

import clickhouse_connect
import msgspec
from clickhouse_connect.driver import Client

from strop_schemas.errors import Forbidden, StropError
from strop_streams.clickhouse.connections import Agents, Connections, Use, may_set
from strop_streams.settings import Settings

if TYPE_CHECKING:
    import pyarrow as pa

Row = dict[str, Any]

DEFAULT_DATABASE = "strop"
_SERVER_TIMEOUT_SECONDS = 120
_CHDB_OPTIONS = {"config-file": str(Path(__file__).with_name("embedded.xml"))}


class Database:
    """Safe to share between threads. Raises Unreachable if ClickHouse is away, and StropError if it refuses."""

    def __init__(self, connections: Connections, agents: Agents = None) -> None:
        self.name, self.address, self.agents = connections.database, connections.address, agents
        self._connections = connections

    @classmethod
    def embedded(cls, folder: Path | str) -> Self:
        def connect() -> Client:
            return clickhouse_connect.get_client(interface="chdb", path=str(folder), chdb_options=_CHDB_OPTIONS)

        return cls(Connections(connect, DEFAULT_DATABASE, str(folder), is_embedded=True))

    @classmethod
    def server(cls, settings: Settings) -> Self:
        try:
            url = urlsplit(settings.clickhouse or "")
            port = url.port or {"http": 8123, "https": 8443}[url.scheme]
        except (KeyError, ValueError):
            raise StropError("STROP_CLICKHOUSE must be a URL, such as http://localhost:8123/strop") from None

        def connect() -> Client:
            return clickhouse_connect.get_client(
                interface=url.scheme,
                host=url.hostname,
                port=port,
                username=unquote(url.username or "default"),
                password=settings.clickhouse_password or unquote(url.password or ""),
                ca_cert=settings.clickhouse_ca,
                autogenerate_session_id=False,
                send_receive_timeout=_SERVER_TIMEOUT_SECONDS,
                tz_mode="aware",
            )

        name = url.path.strip("/") or DEFAULT_DATABASE
        return cls(Connections(connect, name, f"{url.hostname}:{port}", is_embedded=False))

    def confined_to(self, agents: Sequence[str]) -> Self:
        """The same database for reading, with only these agents' rows. In a name, `*` stands for any text."""
        if self.agents is not None:
            raise Forbidden("the database is confined to some agents already")
        return type(self)(self._connections, tuple(sorted(agents)))

    def beside(self, name: str) -> Self:
        """Another database of the same engine, which is created on first use. The caller closes it."""
        own = self._connections
        return type(self)(Connections(own.connect, name, own.address, own.is_embedded), self.agents)

    def query(self, sql: str, /, **parameters: Any) -> list[Row]:
        """Rows as JSON values. Users' text goes in parameters, named in the SQL as `{agent:String}`."""
        with self._connections.client(Use.READING, self.agents) as client:
            if may_set(client, "date_time_output_format"):
                return msgspec.json.Decoder(Row).decode_lines(client.raw_query(sql, parameters, fmt="JSONEachRow"))
            # A `readonly=1` user cannot ask for ISO times, so the rows come typed and are turned into JSON values here.
            rows = list(client.query(sql, parameters).named_results())
            return msgspec.json.decode(msgspec.json.encode(rows), type=list[Row])

    def query_with_total(self, sql: str, /, **parameters: Any) -> tuple[list[Row], int]:
        """For a query that ends in ORDER BY and LIMIT: its rows, and how many there would be without the limit.

        Unlike `count() OVER ()`, this lets ClickHouse work out most columns for the returned rows only.
        """
        with self._connections.client(Use.READING, self.agents) as client:
            if may_set(client, "exact_rows_before_limit"):
                counted = f"{sql} SETTINGS exact_rows_before_limit = 1"
                answer = msgspec.json.decode(client.raw_query(counted, parameters, fmt="JSON"))
                return answer["data"], answer.get("rows_before_limit_at_least", 0)
        return self.query_then_count(sql, **parameters)

    def query_then_count(self, sql: str, /, **parameters: Any) -> tuple[list[Row], int]:
        """The same answer from two queries, which read long columns for the returned rows only."""
        (row,) = self.query(f"SELECT count() AS total FROM ({sql.rpartition('LIMIT')[0]})", **parameters)
        return self.query(sql, **parameters), row["total"]

    def fetch(self, sql: str, output_format: str, parameters: Mapping[str, Any] | None = None) -> bytes:
        with self._connections.client(Use.READING, self.agents) as client:
            return bytes(client.raw_query(sql, dict(parameters or {}), fmt=output_format))

    def stream_lines(self, sql: str, output_format: str) -> Iterator[bytes]:
        """The result of a user's query, a line at a time, so that its size is no limit."""
        with (
            self._connections.client(Use.USER_SQL, self.agents) as client,
            client.raw_stream(sql, fmt=output_format) as stream,
        ):
            # urllib3 would close the response at its end, which the buffer takes for an error.
            setattr(stream, "auto_close", False)  # noqa: B010
            yield from io.BufferedReader(cast(io.RawIOBase, stream))

    def execute(self, sql: str, /, **parameters: Any) -> None:
        with self._connections.client(Use.WRITING, self.agents) as client:
            client.command(sql, parameters)

    def insert(self, table: str, rows: "pa.Table") -> None:
        with self._connections.client(Use.WRITING, self.agents) as client:
            # Looking for repeats within the insert would double its cost. Merges and FINAL remove them all the same.
            settings = {"optimize_on_insert": 0} if may_set(client, "optimize_on_insert") else {}
            client.insert_arrow(table, rows, settings=settings)

    def close(self) -> None:
        self._connections.close()
