"""How a browser signs in and out. Each route answers with a redirection, to a page of the dashboard."""

import re
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from strop.server.access import is_on_loopback
from strop.server.bodies import parse_body
from strop.server.services import TheServices
from strop.server.sign_ins import LIFETIME_SECONDS, cookie_name

router = APIRouter(include_in_schema=False)

PAGE = "/sign-in"

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_FORM_BYTES = 16_384


@router.post(PAGE)
async def sign_in(request: Request, services: TheServices) -> Response:
    """Takes a form with `token`, and with `next`, the path to go on to."""
    form = await parse_body(request, lambda body: dict(parse_qsl(body[:_FORM_BYTES].decode(errors="replace"))))
    onward = form["next"] if _OWN_PATH.fullmatch(form.get("next", "")) else "/"
    return _signed_in(request, services.sign_ins.with_token(form.get("token", "").strip()), "token", onward)


@router.get(f"{PAGE}/once")
async def follow_one_time_link(request: Request, services: TheServices, code: str = "") -> Response:
    cookie = services.sign_ins.with_code(code) if is_on_loopback(request, services) else None
    return _signed_in(request, cookie, "link", "/")


@router.post("/sign-out")
async def sign_out(request: Request, services: TheServices) -> Response:
    services.sign_ins.end(request.cookies.get(cookie_name(request), ""))
    response = RedirectResponse(PAGE, 303)
    response.delete_cookie(cookie_name(request))
    return response


def _signed_in(request: Request, cookie: str | None, means: str, onward: str) -> Response:
    if cookie is None:
        return RedirectResponse(f"{PAGE}?{urlencode({'failed': means, 'next': onward})}", 303)
    response = RedirectResponse(onward, 303)
    # Behind a proxy that ends TLS, only the origin shows it. Lax, so that a link from a chat opens signed in.
    is_secure = request.headers.get("origin", str(request.url)).startswith("https:")
    response.set_cookie(cookie_name(request), cookie, LIFETIME_SECONDS, secure=is_secure, httponly=True, samesite="lax")
    return response
