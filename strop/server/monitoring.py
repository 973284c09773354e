"""/healthz, /readyz and /metrics of the server."""

import time

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, Counter, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strop.app.roles import Role
from strop.server.access import Caller
from strop.server.services import TheServices
from strop_streams.health import readiness
from strop_streams.metrics import DECISIONS, SECONDS, DecisionMetric

router = APIRouter(tags=["monitoring"])

_REQUESTS = Counter("strop_http_requests_total", "Requests answered.", ["route", "status"])
_DURATIONS = Histogram("strop_http_request_seconds", "Time until the reply began.", ["route"], buckets=SECONDS)


@router.get("/healthz")
async def health() -> dict[str, bool]:
    """200 while the process answers."""
    return {"alive": True}


@router.get("/readyz")
async def ready(services: TheServices) -> Response:
    """200 while the log answers and takes writes, and the decisions are read up to date, and 503 otherwise."""
    status, body = readiness(services.vital_parts, services.parts)
    return JSONResponse(body, status)


@router.get("/metrics", response_class=Response)
def metrics(caller: Caller) -> Response:
    """In Prometheus's text format. A token for some agents gets only the counts of their decisions."""
    caller.require(Role.viewer, "reading")
    shown = REGISTRY if caller.agents is None else DecisionMetric(DECISIONS.counts, caller.covers)
    return Response(generate_latest(shown), media_type=CONTENT_TYPE_PLAIN_0_0_4)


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
