"""The HTTP side of the bridge: a thread for each kept-alive connection."""

import base64
import json
import uuid
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from infra.bridge.engine import Engine
from infra.bridge.errors import QueryError
from infra.bridge.request import parse_request


class BridgeServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address: tuple[str, int], engine: Engine, password: str) -> None:
        super().__init__(address, _Handler)
        self.engine = engine
        self.password = password


class _Handler(BaseHTTPRequestHandler):
    server: BridgeServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path == "/" or urlsplit(self.path).path == "/ping":
            self._reply(HTTPStatus.OK, b"Ok.\n", {})
        else:
            self.do_POST()

    def do_POST(self) -> None:
        body = self._read_body()
        if urlsplit(self.path).path not in ("", "/"):
            self._reply(HTTPStatus.NOT_FOUND, b"There is no handle for this path\n", {})
            return
        try:
            self._authenticate()
            request = parse_request(self.command, self.path, self.headers, body)
            result = self.server.engine.execute(request)
        except Exception as cause:
            error = cause if isinstance(cause, QueryError) else QueryError.from_exception(cause)
            self._reply(error.status, f"{error}\n".encode(), {"X-ClickHouse-Exception-Code": str(error.code)})
            return
        headers = {"X-ClickHouse-Query-Id": str(uuid.uuid4()), "X-ClickHouse-Summary": json.dumps(result.summary)}
        if request.returns_rows:
            headers["X-ClickHouse-Format"] = request.format
        self._reply(HTTPStatus.OK, result.body, headers)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Keep the log for failures."""

    def _authenticate(self) -> None:
        # The bridge can read this user's files, and any web page can post to loopback.
        if "Origin" in self.headers or self.headers.get("Sec-Fetch-Site", "none") != "none":
            raise QueryError.named(497, "ACCESS_DENIED", "The bridge does not answer web pages")
        basic = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        password = self.headers.get("X-ClickHouse-Key", basic.partition(":")[2])
        if self.server.password and password != self.server.password:
            raise QueryError.named(516, "AUTHENTICATION_FAILED", "Authentication failed: password is incorrect")

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") == "chunked":
            return b"".join(self._chunks())
        return self._read_exactly(int(self.headers.get("Content-Length", 0)))

    def _chunks(self) -> Iterator[bytes]:
        while size := int(self.rfile.readline(), 16):
            yield self._read_exactly(size)
            self.rfile.readline()
        self.rfile.readline()

    def _read_exactly(self, size: int) -> bytes:
        """A client that is killed in mid-request must not have half its rows inserted."""
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionError("the request was cut short")
        return data

    def _reply(self, status: HTTPStatus, body: bytes, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
