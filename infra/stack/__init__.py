"""A throwaway Apache Kafka and ClickHouse endpoint on loopback, for tests and benchmarks."""

from infra.stack.broker import Broker
from infra.stack.clickhouse import Bridge
from infra.stack.lifecycle import Stack, running_stack
from infra.stack.server import StackError

__all__ = ["Bridge", "Broker", "Stack", "StackError", "running_stack"]
