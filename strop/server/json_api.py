"""`/api/NAME` for every operation of `strop.app`. `json_api_schema` describes them."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import from_json, to_json
from starlette.types import Receive, Scope, Send

from strop.app import core
from strop.app.core import Action, Answer, Operation, Session, operations
from strop.connections.remote import NOTICES_HEADER, PREFIX
from strop.formats import quoted
from strop.server.access import TheSession
from strop.server.bodies import parse_body
from strop.server.json_api_schema import query_fields
from strop_schemas.errors import NotFound, StropError

router = APIRouter(prefix=PREFIX, include_in_schema=False)

# Two pools, so that no number of slow questions can delay a rollback.
_QUESTIONS, _ACTIONS = ThreadPoolExecutor(16, "strop-question"), ThreadPoolExecutor(16, "strop-action")
_PIECE_BYTES = 2**16


@router.api_route("/{name}", methods=["GET", "POST"])
async def call_operation(name: str, request: Request, session: TheSession) -> Response:
    operation = operations().get(name)
    if operation is None:
        raise NotFound(f"this server has no operation {quoted(name)}: /docs lists them")
    operation.check_role(session.caller)
    fields = _fields_in_query(request, operation) if request.method == "GET" else await _fields_in_body(request)
    if (key := request.headers.get("idempotency-key")) and issubclass(operation.request_type, Action):
        fields.setdefault("idempotency_key", key)
    asked = operation.request(fields)
    if operation.is_stream:
        return _Stream(operation, session, asked)
    return Response(
        to_json(await answer(operation, session, asked), inf_nan_mode="null"), media_type="application/json"
    )


async def answer(operation: Operation[Any, Any], session: Session, request: core.Request) -> Answer[Any]:
    threads = _ACTIONS if operation.is_action else _QUESTIONS
    return await asyncio.get_running_loop().run_in_executor(threads, operation.answer, session, request)


def _fields_in_query(request: Request, operation: Operation[Any, Any]) -> dict[str, Any]:
    if (is_list := query_fields(operation)) is None:
        raise HTTPException(405, f"{operation.name} takes POST", {"Allow": "POST"})
    fields: dict[str, Any] = {}
    for name in request.query_params:
        values = request.query_params.getlist(name)
        if len(values) > 1 and not is_list.get(name):
            raise StropError(f"{quoted(name)} is given more than once")
        fields[name] = values if is_list.get(name) else values[0]
    return fields


async def _fields_in_body(request: Request) -> dict[str, Any]:
    if request.query_params:
        raise StropError("with POST, the fields go in the body")
    try:
        fields = await parse_body(request, lambda body: from_json(body or b"{}"))
    except ValueError as error:
        raise StropError(f"the body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise StropError("the body must be a JSON object")
    return fields


class _Stream(Response):
    """An error in the first piece gets its status. A later one breaks the connection, so no reader takes it for all."""

    def __init__(self, operation: Operation[Any, Iterator[bytes]], session: Session, request: core.Request) -> None:
        super().__init__()
        self._session = session
        self._pieces = _in_pieces(lambda: operation.answer(session, request).data)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # One thread throughout, because the stream may hold a lock between pieces.
        thread = ThreadPoolExecutor(1, "strop-stream")

        async def next_piece() -> bytes:
            return await asyncio.get_running_loop().run_in_executor(thread, next, self._pieces, b"")

        async def from_first(piece: bytes) -> AsyncIterator[bytes]:
            while piece:
                yield piece
                piece = await next_piece()

        try:
            body = from_first(await next_piece())
            notices = {NOTICES_HEADER: json.dumps(self._session.notices)}
            await StreamingResponse(body, 200, notices, "application/octet-stream")(scope, receive, send)
        finally:
            thread.submit(self._pieces.close)
            thread.shutdown(wait=False)


def _in_pieces(start: Callable[[], Iterator[bytes]]) -> Generator[bytes, None, None]:
    """Joins short parts, since each piece costs a change of thread."""
    piece = bytearray()
    for part in start():
        piece += part
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)
