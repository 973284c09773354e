"""Workers on the real broker that infra/with-stack starts."""

import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from aiokafka import AIOKafkaProducer

from tests.support.commands import Strop

# Read once, since fixtures hide these from tests of the embedded store.
STACK = {name: value for name, value in os.environ.items() if name.startswith("STROP_")}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def clickhouse_password():
    """Of the users that infra/stack/clickhouse.py defines."""
    return STACK.get("STROP_TEST_CLICKHOUSE_PASSWORD") or pytest.skip("needs with-stack's own ClickHouse users")


def produce(settings, records):
    """Sends (key, value, partition) records to the events topic through a stock aiokafka producer."""

    async def send():
        options = {"linger_ms": 5, "enable_idempotence": True, "max_request_size": 2**22}
        async with AIOKafkaProducer(bootstrap_servers=settings.kafka, **options) as producer:
            topic = settings.events_topic
            await asyncio.gather(*[await producer.send(topic, value, key, at) for key, value, at in records])

    asyncio.run(send())


def as_records(events, partition=None):
    return [(event["agent"].encode(), json.dumps(event).encode(), partition) for event in events]


class Cluster(Strop):
    """Topics and a database of its own. Workers' output is in `worker_log`."""

    def __init__(self, folder, capture):
        super().__init__(folder, capture)
        self.workers, self.worker_log = [], folder / "workers.log"

    def start_worker(self, *arguments):
        with self.worker_log.open("ab") as log:
            command = [sys.executable, "-m", "strop", "worker", *arguments]
            self.workers.append(subprocess.Popen(command, stdout=log, stderr=log))
        return self.workers[-1]

    def kill_workers(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()

    @contextmanager
    def embedded(self):
        """Within the block, the same calls use an embedded store."""
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("STROP_KAFKA")
            patch.delenv("STROP_CLICKHOUSE")
            yield self
