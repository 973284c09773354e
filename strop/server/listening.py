"""Addresses to listen on, and which of them are loopback."""

import ipaddress
import os
import re
import socket

from strop_schemas.errors import StropError

_PORT = re.compile(r":\d{1,5}$")


def is_loopback(host: str) -> bool:
    """By its spelling alone: a name that resolves to loopback may belong to anyone."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def names_loopback(host_header: str) -> bool:
    return is_loopback(_PORT.sub("", host_header).strip("[]"))


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2_048)
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        raise StropError(
            f"cannot listen on {host} port {port}: {os.strerror(number) if number > 0 else error}"
        ) from None
    # Connections inherit it. asyncio sets it only on sockets that it opened itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
