"""/mcp. It keeps no sessions, so each request is checked against its own token and any server can answer it."""

import asyncio
from importlib import import_module
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.types import Message, Receive, Scope, Send

from strop.app import core
from strop.server.access import Caller
from strop.server.bodies import parse_body
from strop.server.json_api import answer
from strop.server.services import Services, TheServices

router = APIRouter(include_in_schema=False)


@router.post("/mcp")
async def serve_mcp(request: Request, caller: Caller, services: TheServices) -> Response:
    # The SDK takes a second to load, and most servers never need it.
    await asyncio.to_thread(import_module, "strop.mcp.server")
    return _Exchange(await parse_body(request, bytes), caller, services)


class _Exchange(Response):
    def __init__(self, message: bytes, caller: core.Caller, services: Services) -> None:
        super().__init__()
        self._unread, self._caller, self._services = [message], caller, services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from strop.mcp.server import create_server
        from strop.mcp.tools import Access

        async def ask(operation: core.Operation[Any, Any], request: core.Request) -> core.Answer[Any]:
            return await answer(operation, core.Session(self._services.store, self._caller), request)

        async def receive_again() -> Message:
            return {"type": "http.request", "body": self._unread.pop()} if self._unread else await receive()

        roles, operators_access = self._caller.roles, Access.approve if self._services.mcp_approves else Access.steer
        server = create_server(ask, operators_access if core.Role.operator in roles else Access.read, roles)
        manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive_again, send)
