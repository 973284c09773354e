"""The FastAPI application."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from google.rpc.status_pb2 import Status
from starlette.exceptions import HTTPException

from strop.server import advice_api, api, json_api, mcp_api, monitoring, ofrep_api, otlp_api, sign_in_api
from strop.server.browsers import BrowserGuard
from strop.server.dashboard import routes as dashboard
from strop.server.openapi import add_docs
from strop.server.services import Services
from strop_schemas.errors import StropError
from strop_streams.store import Store

logger = logging.getLogger(__name__)

ROUTERS = [
    api.router,
    advice_api.router,
    otlp_api.router,
    ofrep_api.router,
    json_api.router,
    mcp_api.router,
    sign_in_api.router,
    monitoring.router,
    dashboard.router,
]

_OTLP_PATHS = ("/v1/traces", "/v1/logs", "/v1/metrics")
_SECONDS_BETWEEN_WARNINGS = 10
_STATUS_OF_KIND = {"invalid": 400, "forbidden": 403, "not_found": 404, "ambiguous": 409, "refused": 409}
_KIND_OF_STATUS = {401: "forbidden", 403: "forbidden", 408: "unavailable", 503: "unavailable"}


def create_app(store: Store, trusts_loopback: bool, mcp_approves: bool = False) -> FastAPI:
    """With `trusts_loopback`, callers without a token may report and read. The socket must then be a loopback one."""
    services = Services(store, trusts_loopback, mcp_approves)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        services.start()
        try:
            yield
        finally:
            await asyncio.to_thread(services.close)

    app = FastAPI(
        title="Strop",
        version=version("strop"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"description": "Refused: the body names the cause."}},
    )
    app.state.services = services
    app.state.warned_at = -_SECONDS_BETWEEN_WARNINGS
    for router in ROUTERS:
        app.include_router(router)
    add_docs(app)
    app.add_middleware(BrowserGuard, trusts_loopback)
    app.add_middleware(monitoring.RequestMetrics)
    app.exception_handler(HTTPException)(_refused)
    app.exception_handler(RequestValidationError)(_wrong_parameters)
    app.exception_handler(StropError)(_failed)
    return app


def _error(
    request: Request, status: int, cause: str, headers: Mapping[str, str] | None = None, kind: str | None = None
) -> Response:
    if dashboard.wants_page(request):
        return dashboard.error_page(request, status, cause)
    if request.url.path in _OTLP_PATHS:
        response = otlp_api.answer(request, Status(message=cause), status)
    elif request.url.path.startswith(ofrep_api.router.prefix):
        response = ofrep_api.failure(request, status, cause)
    else:
        response = JSONResponse({"detail": cause, "kind": kind or _KIND_OF_STATUS.get(status, "invalid")}, status)
    response.headers.update(headers or {})
    return response


async def _refused(request: Request, error: HTTPException) -> Response:
    return _error(request, error.status_code, error.detail, error.headers)


async def _wrong_parameters(request: Request, error: RequestValidationError) -> Response:
    return _error(request, 400, "; ".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors()))


async def _failed(request: Request, error: StropError) -> Response:
    """The agents' routes check their own input, so a plain StropError there comes from the store.

    It gets 503, because OTLP exporters send again after that, and drop their data after a 500.
    """
    is_from_store = error.kind == "invalid" and not request.url.path.startswith(json_api.router.prefix)
    if error.kind in _STATUS_OF_KIND and not is_from_store:
        return _error(request, _STATUS_OF_KIND[error.kind], str(error), kind=error.kind)
    if time.monotonic() - request.app.state.warned_at >= _SECONDS_BETWEEN_WARNINGS:
        request.app.state.warned_at = time.monotonic()
        logger.warning("answering 503: %s", error, extra={"path": request.url.path})
    return _error(request, 503, str(error), {"Retry-After": "1"})
