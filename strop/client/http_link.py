"""The link to `strop serve`."""

import gzip
from collections.abc import Iterator
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from strop.client.forking import unforked
from strop_schemas.decision import Decision
from strop_schemas.errors import Ambiguous, Forbidden, NotFound, Refused, StropError, Unreachable
from strop_schemas.redaction import redact

Reply = TypeVar("Reply", bound=BaseModel)

_WAIT_SECONDS = 20
_TIMEOUT = httpx.Timeout(_WAIT_SECONDS + 15, connect=5)
LINES_HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}


class _Receipt(BaseModel):
    accepted: int
    rejected: list[dict[str, Any]] = []


class _Page(BaseModel):
    decisions: list[Decision]
    cursor: str


class _Problem(BaseModel):
    detail: str
    kind: str = ""


class _TooLarge(StropError):
    pass


def check_address(url: str, token: str | None) -> None:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host or address.userinfo or address.query:
        raise StropError("STROP_URL must look like http://HOST:PORT or https://HOST, with any token in STROP_TOKEN")
    if token and not (token.isascii() and token.isprintable()):
        raise StropError("STROP_TOKEN holds characters that a header cannot")


def error_in(response: httpx.Response, url: str) -> StropError:
    """The error that the server raised, or what can be told of an answer that is not Strop's."""
    status = response.status_code
    try:
        problem = _Problem.model_validate_json(response.content)
    except ValidationError:
        problem = _Problem(detail=repr(redact(response.text, 200)))
    in_full = f"{url} answered {status}: {problem.detail}"
    if status == 401:
        return Forbidden(f"{url} refused the token (401): check STROP_TOKEN")
    if status in (408, 429, 502, 503, 504):
        return Unreachable(in_full)
    if status == 404 and problem.kind != NotFound.kind:
        return StropError(f"{url} is not a server of this version of Strop: check STROP_URL")
    kinds = {it.kind: it for it in (Ambiguous, Forbidden, NotFound, Refused)}
    return (_TooLarge if status == 413 else kinds.get(problem.kind, StropError))(
        problem.detail if problem.kind else in_full
    )


class HttpLink:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = url
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # It imports its transport, and a child would wait for ever on a module that was half imported.
        with unforked():
            self._http = httpx.Client(base_url=url, headers=headers, timeout=_TIMEOUT)

    def send(self, lines: bytes) -> list[str]:
        try:
            receipt = self._ask(_Receipt, "POST", "/v1/events", content=gzip.compress(lines, 1), headers=LINES_HEADERS)
        except _TooLarge:
            # A proxy's limit may lie below the server's.
            events = lines.splitlines(keepends=True)
            if len(events) == 1:
                raise
            half = len(events) // 2
            return self.send(b"".join(events[:half])) + self.send(b"".join(events[half:]))
        return [str(it.get("cause")) for it in receipt.rejected]

    def follow(self, agent: str) -> Iterator[list[Decision]]:
        query: dict[str, str | int] = {"agent": agent, "wait": 0}
        while True:
            page = self._ask(_Page, "GET", "/v1/decisions", params=query)
            yield page.decisions
            query["after"] = page.cursor
            if not page.decisions:
                query["wait"] = _WAIT_SECONDS

    def close(self) -> None:
        self._http.close()

    def _ask(self, reply: type[Reply], method: str, path: str, **request: Any) -> Reply:
        try:
            response = self._http.request(method, path, **request)
        except httpx.HTTPError as error:
            raise Unreachable(f"{self._url} does not answer: {error}") from None
        if response.status_code != 200:
            refusal = error_in(response, self._url)
            raise Forbidden(f"{refusal}: check STROP_TOKEN") if response.status_code == 403 else refusal
        try:
            return reply.model_validate_json(response.content)
        except ValidationError:
            raise StropError(f"{self._url} did not answer as Strop does: check STROP_URL") from None
