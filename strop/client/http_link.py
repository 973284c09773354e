"""The link to `strop serve`."""

import gzip
from collections.abc import Iterator
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from strop.client.forking import unforked
from strop.http_client import LINES_HEADERS, TooLarge, error_in, open_http
from strop_schemas.decision import Decision
from strop_schemas.errors import Forbidden, StropError, Unreachable

Reply = TypeVar("Reply", bound=BaseModel)

_WAIT_SECONDS = 20
_TIMEOUT = httpx.Timeout(_WAIT_SECONDS + 15, connect=5)


class _Receipt(BaseModel):
    accepted: int
    rejected: list[dict[str, Any]] = []


class _Page(BaseModel):
    decisions: list[Decision]
    cursor: str


class HttpLink:
    def __init__(self, url: str, token: str | None) -> None:
        self._url = url
        # httpx imports its transport here, and a forked child would wait for ever on a half-imported module.
        with unforked():
            self._http = open_http(url, token, _TIMEOUT)

    def send(self, lines: bytes) -> list[str]:
        try:
            receipt = self._ask(_Receipt, "POST", "/v1/events", content=gzip.compress(lines, 1), headers=LINES_HEADERS)
        except TooLarge:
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
