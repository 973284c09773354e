"""/healthz, /readyz and /metrics of a worker."""

import json
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from strop.server.listening import is_loopback, listen, names_loopback, url_of
from strop_streams.health import Part, readiness

logger = logging.getLogger(__name__)


@contextmanager
def monitoring(host: str, port: int, parts: Sequence[Part]) -> Iterator[None]:
    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if is_loopback(host) and not names_loopback(self.headers.get("Host", "")):
                self._answer(403, {"detail": "the Host header must name localhost or a loopback address"})
            elif path == "/metrics":
                super().do_GET()
            elif path == "/healthz":
                self._answer(200, {"alive": True})
            elif path == "/readyz":
                self._answer(*readiness(parts, parts))
            else:
                self._answer(404, {"detail": "a worker serves /healthz, /readyz and /metrics"})

        def _answer(self, status: int, body: object) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    for part in parts:
        part.publish()
    listener = listen(host, port)
    logger.info("metrics are at %s/metrics", url_of(listener), extra={"url": url_of(listener)})
    with ThreadingHTTPServer((host, port), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, name="strop-metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
