"""What the agents' client and remote commands share in calling `strop serve`."""

import ssl

import httpx
import msgspec

from strop_schemas.errors import Ambiguous, Forbidden, NotFound, Refused, StropError, Unreachable

LINES_HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}


class TooLarge(StropError):
    """The server, or a proxy before it, refused the request for its size."""


class _Problem(msgspec.Struct):
    detail: str
    kind: str = ""


def check_address(url: str, token: str | None) -> None:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host or address.userinfo or address.query:
        raise StropError("STROP_URL must look like http://HOST:PORT or https://HOST, with any token in STROP_TOKEN")
    if token and not (token.isascii() and token.isprintable()):
        raise StropError("STROP_TOKEN holds characters that a header cannot")


def open_http(url: str, token: str | None, timeout: httpx.Timeout) -> httpx.Client:
    # Reading the trusted certificates takes longer than a request. Without them a context trusts no one.
    verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if httpx.URL(url).scheme == "http" else True
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, timeout=timeout, verify=verify)


def error_in(response: httpx.Response, url: str) -> StropError:
    """The error that the server raised, or what can be told of an answer that is not Strop's."""
    status = response.status_code
    try:
        problem = msgspec.json.decode(response.content, type=_Problem)
    except (ValueError, RecursionError):
        from strop_schemas.redaction import redact  # Slow to load, and the client has loaded it already.

        problem = _Problem(repr(redact(response.text, 200)))
    in_full = f"{url} answered {status}: {problem.detail}"
    if status == 401:
        return Forbidden(f"{url} refused the token (401): check STROP_TOKEN")
    if status in (408, 429, 502, 503, 504):
        return Unreachable(in_full)
    if status == 404 and problem.kind != NotFound.kind:
        return StropError(f"{url} is not a server of this version of Strop: check STROP_URL")
    kinds = {it.kind: it for it in (Ambiguous, Forbidden, NotFound, Refused)}
    error = TooLarge if status == 413 else kinds.get(problem.kind, StropError)
    return error(problem.detail if problem.kind else in_full)
