"""A throwaway Apache Kafka and ClickHouse on loopback, for tests and benchmarks."""

from infra.stack.broker import Broker
from infra.stack.clickhouse import ClickHouse
from infra.stack.lifecycle import Stack, running_stack
from infra.stack.server import StackError

__all__ = ["Broker", "ClickHouse", "Stack", "StackError", "running_stack"]
