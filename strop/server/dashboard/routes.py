"""The dashboard's addresses. Names go in the query string, where a slash in one means nothing."""

from collections.abc import Callable
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles

from strop.app.core import Role, Session
from strop.app.decisions import get_decision_serial
from strop.formats import Row
from strop.server.access import TheSession
from strop.server.bodies import parse_body
from strop.server.dashboard import acting
from strop.server.dashboard.pages import agent, convergence, decisions, experiments, flaky, fleet, patterns, runs
from strop.server.dashboard.rendering import render
from strop.server.dashboard.visit import Address, Visit
from strop.server.sign_in_api import PAGE as SIGN_IN
from strop_schemas.errors import NotFound

Page = Callable[[Visit], Row]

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
    "/tasks": flaky.tasks,
    "/convergence": convergence.convergence,
    "/comparison": convergence.comparison,
    "/decisions": decisions.decisions,
    "/decision": decisions.decision,
    "/runs": runs.runs,
    "/rejected": runs.rejected,
}
ACT = "/act"

router = APIRouter(include_in_schema=False)
_STATIC = StaticFiles(packages=[("strop.server.dashboard", "static")])
_TRIES = 3


def _address(request: Request) -> Address:
    return Address(request.url.path, dict(request.query_params), str(request.base_url).rstrip("/"))


def _visit(request: Request, session: Session) -> Visit:
    session.caller.require(Role.viewer, "reading the dashboard")
    return Visit(**vars(_address(request)), session=session)


def _at_one_moment(page: Page, visit: Visit) -> Row:
    """A page asks several questions. If a decision falls between them it asks again, rather than hold up the fold."""
    request = get_decision_serial.request({})
    decided = get_decision_serial.answer(visit.session, request).data
    for _ in range(_TRIES):
        data = page(visit)
        if decided == (decided := get_decision_serial(visit.session, request)):
            return data
    visit.session.notify("decisions are coming quickly, so parts of this page may be moments apart")
    return data


def _add(path: str, page: Page) -> None:
    @router.get(path, name=page.__name__)
    def show(request: Request, session: TheSession) -> HTMLResponse:
        visit = _visit(request, session)
        try:
            return HTMLResponse(render(page.__name__, visit, _at_one_moment(page, visit)))
        except NotFound as error:
            return HTMLResponse(render("trouble", visit, {"status": 404, "cause": str(error)}), 404)


for _path, _page in PAGES.items():
    _add(_path, _page)


@router.get(ACT)
def preview(request: Request, session: TheSession) -> HTMLResponse:
    visit = _visit(request, session)
    return HTMLResponse(render("act", visit, acting.preview(visit)))


@router.post(ACT)
async def act(request: Request, session: TheSession) -> Response:
    visit = _visit(request, session)
    form = await parse_body(request, lambda body: dict(parse_qsl(body.decode(errors="replace"))))
    result = await run_in_threadpool(acting.carry_out, visit, form)
    return RedirectResponse(result, 303) if isinstance(result, str) else HTMLResponse(render("act", visit, result), 409)


@router.get(SIGN_IN)
async def sign_in(request: Request) -> HTMLResponse:
    address = _address(request)
    causes = {"token": "that token is unknown or was revoked", "link": "that link has been used, or is too old"}
    data = {"cause": causes.get(address.text("failed")), "onward": address.text("next")}
    return HTMLResponse(render("sign_in", address, data))


@router.get("/static/{name:path}")
async def static(request: Request, name: str) -> Response:
    response = await _STATIC.get_response(name, request.scope)
    response.headers["cache-control"] = "private, no-cache"
    return response


def wants_page(request: Request) -> bool:
    """Whether an error is for a person to read: on a page, or at an address that a browser was sent to in vain."""
    is_unknown = "route" not in request.scope and "text/html" in request.headers.get("accept", "")
    return is_unknown or request.url.path in (*PAGES, ACT)


def error_page(request: Request, status: int, cause: str) -> HTMLResponse:
    address = _address(request)
    if status in (401, 403):
        is_news = status == 403 or "revoked" in cause
        data = {"cause": cause if is_news else None, "onward": address.link()}
        return HTMLResponse(render("sign_in", address, data), status)
    cause = f"there is no page at {address.path}" if status == 404 and "route" not in request.scope else cause
    headers = {"Retry-After": "1"} if status == 503 else None
    return HTMLResponse(render("trouble", address, {"status": status, "cause": cause}), status, headers)
