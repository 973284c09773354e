"""Loopback ports that stay free while their server is down."""

import random
import socket
from contextlib import ExitStack

HOST = "127.0.0.1"

# Below the range that the system gives to outgoing connections, so none takes a port during a restart.
_CANDIDATES = range(20_000, 32_768)


def reserve_port(reservations: ExitStack) -> int:
    """Return a free TCP port that no other stack picks until `reservations` is closed.

    The claim is a UDP socket on the same number, which leaves the TCP port to the server and dies with this process.
    """
    for port in random.SystemRandom().sample(_CANDIDATES, 100):
        with ExitStack() as attempt, socket.socket() as probe:
            claim = attempt.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            try:
                claim.bind((HOST, port))
                probe.bind((HOST, port))
            except OSError:
                continue
            reservations.push(attempt.pop_all())
            return port
    raise OSError(f"no free port on {HOST}")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0
