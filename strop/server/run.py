"""Runs the application under uvicorn."""

import logging
import signal
import socket
import sys

import uvicorn
from fastapi import FastAPI

from strop.server.app import create_app
from strop.server.listening import url_of
from strop.server.notifications import notifying
from strop_streams.store import Store

logger = logging.getLogger(__name__)

# Longer than a write waits for Kafka, so that every request in flight gets its answer.
_DRAIN_SECONDS = 35
# Longer than clients and proxies keep an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75
# While the fold runs, a request waits this long for the GIL after each of its queries. Python's own is 5 ms.
_SWITCH_SECONDS = 0.001


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                access_log=False,
                server_header=False,
                ws="none",
                lifespan="on",
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )
        self._app = app

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            logger.info("listening on %s", url_of(listener), extra={"url": url_of(listener)})

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logger.info("finishing the requests in flight")
        self._app.state.services.feed.drain()
        await super().shutdown(sockets)


def serve(store: Store, listener: socket.socket, trusts_loopback: bool, mcp_approves: bool) -> None:
    """Until SIGTERM or SIGINT."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    app = create_app(store, trusts_loopback, mcp_approves)
    server = Server(app)
    # After draining, uvicorn raises the signal again. By default that would end the process before its snapshot.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    with notifying(store, url_of(listener)):
        if trusts_loopback:
            # Not in the log, which others may read.
            link = f"{url_of(listener)}/sign-in/once?code={app.state.services.sign_ins.one_time_code()}"
            print(f"To steer from a browser, open {link} (it works once)", flush=True)
        server.run([listener])
