"""Who is calling, and whether they may. A route asks for a `Caller`, or depends on a role."""

import base64
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from strop.server.roles import Role
from strop.server.services import TheServices

# Basic is what makes a browser ask.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Strop: any user name, and a token as the password", charset="UTF-8"'}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_BEARER = HTTPBearer(auto_error=False, description="From `strop token create`. Optional on loopback, except to steer.")


@dataclass(frozen=True)
class Identity:
    """`name` is the token's, or None for a local caller without one."""

    name: str | None
    roles: frozenset[Role]

    def require(self, role: Role, action: str) -> None:
        if role not in self.roles:
            raise HTTPException(403, f"{action} needs a token with the role {role}")


_LOCAL = Identity(None, frozenset({Role.reporter, Role.viewer}))


def _basic_password(header: str) -> str:
    scheme, _, encoded = header.partition(" ")
    try:
        return base64.b64decode(encoded).decode().partition(":")[2] if scheme.lower() == "basic" else ""
    except ValueError:
        return ""


async def _identify(
    request: Request, services: TheServices, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
) -> Identity:
    header = request.headers.get("authorization")
    if header is None:
        # What a proxy on this machine passes on came from somewhere else.
        if services.trusts_loopback and not any(name in request.headers for name in _PROXY_HEADERS):
            return _LOCAL
        raise HTTPException(401, "send a token as 'Authorization: Bearer TOKEN'", _CHALLENGE)
    token = services.tokens.find(bearer.credentials if bearer else _basic_password(header))
    if token is None:
        raise HTTPException(401, "the token is unknown or was revoked", _CHALLENGE)
    return Identity(token.name, frozenset(Role if token.role is Role.operator else [token.role]))


Caller = Annotated[Identity, Depends(_identify)]


async def require_reporter(caller: Caller) -> Identity:
    caller.require(Role.reporter, "posting")
    return caller


async def require_viewer(caller: Caller) -> Identity:
    """A router of pages is guarded by `APIRouter(dependencies=[Depends(require_viewer)])`."""
    caller.require(Role.viewer, "reading")
    return caller


Reporter = Annotated[Identity, Depends(require_reporter)]
