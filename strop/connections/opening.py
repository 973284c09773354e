"""Chooses the connection."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from strop_streams.optional_imports import as_if_not_installed

if TYPE_CHECKING:
    from strop.connections.base import Connection


def server_url() -> str | None:
    return os.environ.get("STROP_URL", "").strip().rstrip("/") or None


def connect(on_notice: Callable[[str], None]) -> "Connection":
    if url := server_url():
        # That is httpx's own command line, with Rich and Pygments.
        with as_if_not_installed("httpx._main"):
            from strop.connections.remote import RemoteConnection

        return RemoteConnection(url, os.environ.get("STROP_TOKEN", "").strip() or None, on_notice)
    from strop.connections.local import LocalConnection

    return LocalConnection(on_notice)
