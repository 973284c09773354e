"""Runs requests on chDB."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
        self._folder = folder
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
                return self._insert(connection, request, request.data)
            result = connection.query(request.statement, request.format, params=request.parameters)
            return Result(result.bytes(), _summary(result, "read"))

    def _insert(self, connection: Any, request: Request, data: memoryview) -> Result:
        with tempfile.NamedTemporaryFile(dir=self._folder) as file:
            file.write(data)
            file.flush()
            source = f"\nFROM INFILE {format_str(file.name)} FORMAT {request.format}"
            result = connection.query(request.statement + source.encode(), params=request.parameters)
        return Result(b"", _summary(result, "written"))


def _summary(result: Any, verb: str) -> dict[str, str]:
    """chDB counts an insert's rows as read from its file."""
    return {
        f"{verb}_rows": str(result.rows_read()),
        f"{verb}_bytes": str(result.bytes_read()),
        "elapsed_ns": str(int(result.elapsed() * 1e9)),
    }
