"""Workers on the real broker that infra/with-stack starts."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.record.memory_records import MemoryRecords
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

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


def admin_client(settings):
    return AdminClient({"bootstrap.servers": settings.kafka, "log_level": 3})


def administer(settings, method, *requests):
    admin = admin_client(settings)
    for future in getattr(admin, method)(list(requests)).values():
        future.result()


def set_on_topic(settings, topic, name, value):
    """Returns once the broker has the setting."""
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    administer(settings, "incremental_alter_configs", ConfigResource("topic", topic, incremental_configs=[entry]))
    admin, resource = admin_client(settings), ConfigResource("topic", topic)
    wait_until(lambda: admin.describe_configs([resource])[resource].result()[name].value == value)


@contextmanager
def answering(answer):
    """An HTTP server on loopback. `answer(request)` gives a status and a JSON body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, body = answer(self)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def produce(settings, records):
    """Sends (key, value, partition) records to the events topic through a stock aiokafka producer."""

    async def send():
        options = {"linger_ms": 5, "enable_idempotence": True, "max_request_size": 2**22}
        async with AIOKafkaProducer(bootstrap_servers=settings.kafka, **options) as producer:
            topic = settings.events_topic
            await asyncio.gather(*[await producer.send(topic, value, key, at) for key, value, at in records])

    asyncio.run(send())


def segment_records(folder):
    """The values in a partition's files on the broker, decompressed."""
    for path in folder.glob("*.log*"):
        with suppress(FileNotFoundError):
            batches = MemoryRecords(path.read_bytes())
            while batches.has_next():
                yield from (record.value or b"" for record in batches.next_batch())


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
