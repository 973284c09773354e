"""Stores on the real broker, and what it costs a consumer to work through one."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import Bench, Cost, Process, new_bench
from benchmarks.workload import events_file
from infra.stack import Stack
from strop_streams.log import backlog
from strop_streams.store import open_store

WARM_UP_RUNS = 2_000


@contextmanager
def filled_cluster(stack: Stack, events: Path) -> Iterator[Bench]:
    """New topics and a new database, with a file's events in Avro on the events topic."""
    name = f"bench_{uuid.uuid4().hex[:12]}"
    clickhouse = f"{stack.environment['STROP_CLICKHOUSE'].rsplit('/', 1)[0]}/{name}"
    with new_bench(stack.environment | {"STROP_TOPIC_PREFIX": name, "STROP_CLICKHOUSE": clickhouse}) as bench:
        bench.strop("ingest", "--operator", "--no-wait", events)
        yield bench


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


def consume(stack: Stack, events: Path, module: str, *arguments: str) -> Cost:
    with filled_cluster(stack, events) as bench:
        return work_through(bench, [bench.start(*arguments, module=module)])[0]


def rate_after_start(stack: Stack, folder: Path, runs: int, module: str, *arguments: str) -> tuple[float, Cost]:
    """Runs per CPU-second, less what the same program spends to start, take a few runs and stop."""
    start_up = consume(stack, events_file(folder, WARM_UP_RUNS), module, *arguments)
    whole = consume(stack, events_file(folder, runs), module, *arguments)
    return (runs - WARM_UP_RUNS) / (whole.cpu_seconds - start_up.cpu_seconds), whole
