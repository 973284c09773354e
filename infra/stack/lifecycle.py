"""The whole stack, from an empty folder to its removal."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from infra.stack.broker import Broker
from infra.stack.clickhouse import Bridge


@dataclass(frozen=True)
class Stack:
    broker: Broker
    bridge: Bridge | None
    """None when STROP_TEST_CLICKHOUSE names a server."""
    environment: dict[str, str]
    """The variables to add to a command's environment."""


@contextmanager
def running_stack() -> Iterator[Stack]:
    """Start a broker and a ClickHouse endpoint. On the way out, kill both and delete their data."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="strop-stack-")))
        broker = cleanup.enter_context(Broker(folder / "kafka"))
        bridge = None
        clickhouse = os.environ.get("STROP_TEST_CLICKHOUSE")
        if not clickhouse:
            bridge = cleanup.enter_context(Bridge(folder / "clickhouse"))
            clickhouse = bridge.url()
            bridge.launch()  # It loads while the broker starts.
        broker.start()
        if bridge:
            bridge.start()
        yield Stack(broker, bridge, _environment(broker, clickhouse))


def _environment(broker: Broker, clickhouse: str) -> dict[str, str]:
    key = Ed25519PrivateKey.generate()
    return {
        "STROP_KAFKA": broker.address,
        "STROP_CLICKHOUSE": clickhouse,
        "STROP_OPERATOR_KEY": key.private_bytes_raw().hex(),
        "STROP_OPERATOR_PUBLIC_KEY": key.public_key().public_bytes_raw().hex(),
        "STROP_TEST_KAFKA_CLASSPATH": broker.classpath,
        "STROP_TEST_KAFKA_SASL": broker.sasl_address,
        "STROP_TEST_KAFKA_USER": broker.user,
        "STROP_TEST_KAFKA_PASSWORD": broker.password,
    }
