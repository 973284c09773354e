"""Who is calling, and whether they may. A route asks for a `Caller` or a `TheSession`."""

import base64
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from strop.app import core
from strop.app.roles import Role
from strop.server.services import Services, TheServices
from strop.server.sign_ins import cookie_name
from strop_schemas.errors import Forbidden

_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_BEARER = HTTPBearer(auto_error=False, description="From `strop token create`. Optional on loopback, except to steer.")
_ON_LOOPBACK = core.Caller(None, frozenset({Role.reporter, Role.viewer}))


def is_on_loopback(request: Request, services: Services) -> bool:
    """What a proxy on this machine passes on came from somewhere else."""
    return services.trusts_loopback and not any(name in request.headers for name in _PROXY_HEADERS)


def _basic_password(header: str) -> str:
    """For tools that can send only a user name and a password."""
    scheme, _, encoded = header.partition(" ")
    try:
        return base64.b64decode(encoded).decode().partition(":")[2] if scheme.lower() == "basic" else ""
    except ValueError:
        return ""


def _authenticate(request: Request, services: Services, bearer: str | None) -> core.Caller:
    if (header := request.headers.get("authorization")) is not None:
        token = services.tokens.find(bearer or _basic_password(header))
        if token is None:
            raise HTTPException(401, "the token is unknown or was revoked", _CHALLENGE)
        return core.Caller.with_role(token.name, token.role, token.agents)
    cookie = request.cookies.get(cookie_name(request))
    if cookie and (caller := services.sign_ins.caller_of(cookie)):
        # A browser names the origin of whatever may change something, and `BrowserGuard` has checked that it is ours.
        if request.method not in ("GET", "HEAD") and "origin" not in request.headers:
            raise Forbidden("a request that is signed in by a cookie needs an Origin header")
        return caller
    if is_on_loopback(request, services):
        return _ON_LOOPBACK
    if cookie:
        raise HTTPException(401, "the sign-in has ended, or its token was revoked", _CHALLENGE)
    raise HTTPException(401, "send a token as 'Authorization: Bearer TOKEN'", _CHALLENGE)


async def _identify(
    request: Request, services: TheServices, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
) -> core.Caller:
    """Whichever route it is, an agent that the query names must be one of the caller's."""
    caller = _authenticate(request, services, bearer.credentials if bearer else None)
    if caller.agents is not None:
        for agent in filter(None, request.query_params.getlist("agent")):
            caller.require_agent(agent)
    return caller


Caller = Annotated[core.Caller, Depends(_identify)]


async def require_reporter(caller: Caller) -> core.Caller:
    caller.require(Role.reporter, "posting")
    return caller


async def _session(caller: Caller, services: TheServices) -> core.Session:
    return core.Session(services.store, caller)


Reporter = Annotated[core.Caller, Depends(require_reporter)]
# Operations block, so a route that takes this is a plain `def`, which FastAPI runs on a thread.
TheSession = Annotated[core.Session, Depends(_session)]
