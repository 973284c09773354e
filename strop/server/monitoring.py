"""/healthz, /readyz and /metrics of the server."""

import time

from fastapi import APIRouter, Depends, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Counter, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strop.server.access import require_viewer
from strop.server.services import TheServices
from strop_streams.health import readiness
from strop_streams.metrics import SECONDS

router = APIRouter(tags=["monitoring"])

_REQUESTS = Counter("strop_http_requests_total", "Requests answered.", ["route", "status"])
_DURATIONS = Histogram("strop_http_request_seconds", "Time until the reply began.", ["route"], buckets=SECONDS)


@router.get("/healthz")
async def health() -> dict[str, bool]:
    """200 while the process answers."""
    return {"alive": True}


@router.get("/readyz")
async def ready(services: TheServices) -> Response:
    """200 while the log answers and the decisions are read up to date, and 503 otherwise."""
    status, body = readiness(services.vital_parts, services.parts)
    return JSONResponse(body, status)


@router.get("/metrics", dependencies=[Depends(require_viewer)], response_class=Response)
def metrics() -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class RequestMetrics:
    """Labels by a route's template, so that no caller can add a label."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()

        async def counting_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                _REQUESTS.labels(route, message["status"]).inc()
                _DURATIONS.labels(route).observe(time.monotonic() - started)
            await send(message)

        await self._app(scope, receive, counting_send)
