"""Stores on the real broker, and what it costs a consumer to work through one."""

import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.measure import Bench, Cost, Process, new_bench
from benchmarks.workload import events_file
from infra.stack import Stack
from strop_schemas.json_codec import parse_fields
from strop_streams.kafka.log import KafkaLog
from strop_streams.kafka.transport import Outgoing
from strop_streams.log import backlog
from strop_streams.store import open_store

WARM_UP_RUNS = 2_000


class Consumer(NamedTuple):
    module: str
    arguments: tuple[str, ...] = ()
    reads_json: bool = False
    # Otherwise it is stopped once its group has committed the topic's end.
    ends_by_itself: bool = False
    python: str = sys.executable


WORKER = Consumer("strop", ("worker",))


@contextmanager
def filled_cluster(stack: Stack, events: Path, as_json: bool = False, signs: bool = True) -> Iterator[Bench]:
    """New topics and a new database, with a file's events on the events topic: in Avro, or as the file has them."""
    name = f"bench_{uuid.uuid4().hex[:12]}"
    clickhouse = f"{stack.environment['STROP_CLICKHOUSE'].rsplit('/', 1)[0]}/{name}"
    with new_bench(stack.environment | {"STROP_TOPIC_PREFIX": name, "STROP_CLICKHOUSE": clickhouse}) as bench:
        if as_json:
            _send_lines(bench, events, signs)
        else:
            bench.strop("ingest", "--operator", "--no-wait", events)
        yield bench


def _send_lines(bench: Bench, events: Path, signs: bool) -> None:
    """Strop takes an operator's events only signed, and a peer only as JSON."""
    with events.open("rb") as file, closing(KafkaLog(bench.settings)) as log:
        while lines := list(islice(file, 20_000)):
            records = []
            for line, fields in zip(lines, map(msgspec.json.decode, lines), strict=True):
                if signs and "type" in fields:
                    log.append([parse_fields(fields)])
                else:
                    records.append(Outgoing(log.partition_of(fields["agent"]), fields["agent"], line.rstrip()))
            log.forward(records)
        bench.environment["EVENTS"] = str(sum(log.ends().values()))


def work_through(bench: Bench, consumers: Sequence[Process]) -> list[Cost]:
    """Waits until the group has committed the topic's end, then stops the consumers in good order."""
    try:
        with open_store(bench.settings) as store:
            ends = store.log.ends()
            while backlog(store.log.learned(), ends) and all(it.is_running() for it in consumers):
                time.sleep(0.1)
    finally:
        costs = [consumer.stop() for consumer in consumers]
    return costs


def consume(stack: Stack, events: Path, consumer: Consumer) -> Cost:
    with filled_cluster(stack, events, consumer.reads_json, signs=consumer.module == WORKER.module) as bench:
        process = bench.start(*consumer.arguments, module=consumer.module, python=consumer.python)
        return process.finish() if consumer.ends_by_itself else work_through(bench, [process])[0]


def rate_after_start(stack: Stack, folder: Path, runs: int, consumer: Consumer) -> tuple[float, Cost]:
    """Runs per CPU-second, less what the same program spends to start, take a few runs and stop."""
    start_up = consume(stack, events_file(folder, WARM_UP_RUNS), consumer)
    whole = consume(stack, events_file(folder, runs), consumer)
    return (runs - WARM_UP_RUNS) / (whole.cpu_seconds - start_up.cpu_seconds), whole
