"""Runs requests on chDB."""

from dataclasses import dataclass
from pathlib import Path

import chdb
from clickhouse_connect.driver.binding import format_str, quote_identifier

from infra.bridge.request import Request

# Where chDB's defaults differ from a server's.
_SERVER_DEFAULTS = {"implicit_select": "0", "allow_introspection_functions": "0"}


@dataclass(frozen=True)
class Result:
    body: bytes
    summary: dict[str, str]


class Engine:
    """Safe to share between threads: each request has a connection of its own, so no setting outlives it."""

    def __init__(self, folder: Path) -> None:
        self._path = str(folder / "data")
        # chDB shuts down with its last connection.
        self._keep_open = chdb.connect(self._path)

    def execute(self, request: Request) -> Result:
        with chdb.connect(self._path) as connection:
            if request.database:
                connection.query(f"USE {quote_identifier(request.database)}")
            # One statement, because readonly=1 forbids a second.
            settings = (_SERVER_DEFAULTS | request.settings).items()
            connection.query(
                "SET " + ", ".join(f"{quote_identifier(name)} = {format_str(value)}" for name, value in settings)
            )
            if request.data is not None:
                with connection.send_insert(request.statement.decode(), request.format) as insert:
                    insert.append(request.data)
                    done = insert.finish()
                return Result(b"", _summary("written", done.rows_written, done.bytes_written, done.elapsed))
            # A FORMAT clause in the statement wins over this default.
            result = connection.query(request.statement, request.default_format, params=request.parameters)
            return Result(result.bytes(), _summary("read", result.rows_read(), result.bytes_read(), result.elapsed()))


def _summary(verb: str, rows: int, size: int, seconds: float) -> dict[str, str]:
    return {f"{verb}_rows": str(rows), f"{verb}_bytes": str(size), "elapsed_ns": str(int(seconds * 1e9))}
