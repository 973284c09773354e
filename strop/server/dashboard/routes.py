"""The dashboard's addresses. Names go in the query string, where a slash in one means nothing."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from strop.server.access import require_viewer
from strop.server.dashboard.pages import agent, convergence, decisions, experiments, flaky, fleet, patterns, runs
from strop.server.dashboard.rendering import render
from strop.server.dashboard.visit import Missing, Visit
from strop.server.services import TheStore
from strop_schemas.errors import StropError

Page = Callable[[Visit], dict[str, Any]]

# A page's template has the name of its function.
PAGES: dict[str, Page] = {
    "/": fleet.fleet,
    "/agent": agent.agent,
    "/experiments": experiments.experiments,
    "/experiment": experiments.experiment,
    "/patterns": patterns.patterns,
    "/pattern": patterns.pattern,
    "/flaky": flaky.flaky,
    "/quarantine": flaky.quarantine,
    "/convergence": convergence.convergence,
    "/decisions": decisions.decisions,
    "/decision": decisions.decision,
    "/runs": runs.runs,
    "/rejected": runs.rejected,
}

router = APIRouter(dependencies=[Depends(require_viewer)], include_in_schema=False)
_STATIC = StaticFiles(packages=[("strop.server.dashboard", "static")])


def _add(path: str, page: Page) -> None:
    @router.get(path, name=page.__name__)
    def show(request: Request, store: TheStore) -> HTMLResponse:
        visit = Visit(path, dict(request.query_params), store)
        try:
            return HTMLResponse(render(page.__name__, visit, page(visit)))
        except Missing as error:
            return HTMLResponse(render("missing", visit, {"cause": str(error)}), 404)
        except StropError as error:
            return HTMLResponse(render("unavailable", visit, {"cause": str(error)}), 503, {"Retry-After": "1"})


for _path, _page in PAGES.items():
    _add(_path, _page)


@router.get("/static/{name:path}")
async def static(request: Request, name: str) -> Response:
    response = await _STATIC.get_response(name, request.scope)
    response.headers["cache-control"] = "private, no-cache"
    return response
