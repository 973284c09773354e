"""The whole stack, from an empty folder to its removal."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from infra.stack.broker import Broker
from infra.stack.clickhouse import ClickHouse


@dataclass(frozen=True)
class Stack:
    broker: Broker
    clickhouse: ClickHouse | None
    """None when STROP_TEST_CLICKHOUSE names a server."""
    environment: dict[str, str]
    """The variables to add to a command's environment."""


@contextmanager
def running_stack() -> Iterator[Stack]:
    """Start a broker and ClickHouse. On the way out, kill both and delete their data."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="strop-stack-")))
        broker = cleanup.enter_context(Broker(folder / "kafka"))
        if url := os.environ.get("STROP_TEST_CLICKHOUSE"):
            broker.start()
            yield Stack(broker, None, _environment(broker, url))
            return
        clickhouse = cleanup.enter_context(ClickHouse(folder / "clickhouse"))
        clickhouse.launch()  # It loads while the broker starts.
        broker.start()
        clickhouse.start()
        password = {"STROP_TEST_CLICKHOUSE_PASSWORD": clickhouse.password}
        yield Stack(broker, clickhouse, _environment(broker, clickhouse.url()) | password)


def _environment(broker: Broker, clickhouse: str) -> dict[str, str]:
    key = Ed25519PrivateKey.generate()
    return {
        "STROP_KAFKA": broker.address,
        "STROP_CLICKHOUSE": clickhouse,
        "STROP_OPERATOR_KEY": key.private_bytes_raw().hex(),
        "STROP_OPERATOR_PUBLIC_KEY": key.public_key().public_bytes_raw().hex(),
        "STROP_TEST_KAFKA_CLASSPATH": broker.classpath,
        "STROP_TEST_KAFKA_DATA": str(broker.data),
        "STROP_TEST_KAFKA_SASL": broker.sasl_address,
        "STROP_TEST_KAFKA_USER": broker.user,
        "STROP_TEST_KAFKA_PASSWORD": broker.password,
    }
