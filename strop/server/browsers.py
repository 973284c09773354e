"""Keeps web pages of other origins out, and tells browsers to trust nothing but this server."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strop.server.listening import names_loopback

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# A response that sets one of these keeps its own.
_HEADERS = {
    "content-security-policy": CONTENT_SECURITY_POLICY,
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class BrowserGuard:
    def __init__(self, app: ASGIApp, trusts_loopback: bool) -> None:
        self._app, self._trusts_loopback = app, trusts_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        cause = self._objection(scope.get("method"), Headers(scope=scope))
        app = JSONResponse({"detail": cause}, 403) if cause else self._app
        await app(scope, receive, send_with_headers)

    def _objection(self, method: str | None, headers: Headers) -> str | None:
        host = headers.get("host", "")
        # DNS rebinding gives a foreign page this server's address, but neither a loopback name nor a token.
        if self._trusts_loopback and not names_loopback(host):
            return "the Host header must name localhost or a loopback address, unless the server has --require-token"
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            return "the Origin header differs from Host: pages of another origin may not use this server"
        follows_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_link:
            return "pages of another origin may link to this server, but not use it"
        return None
