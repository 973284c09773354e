"""`strop worker` on a real broker: its cost, two sharing the load, a restart, and how soon a decision is heard."""

import multiprocessing
import os
import time
from itertools import islice
from pathlib import Path
from statistics import median, quantiles
from unittest.mock import patch

from benchmarks import workload
from benchmarks.client import milliseconds_to_hear
from benchmarks.cluster import WARM_UP_RUNS, WORKER, filled_cluster, rate_after_start, work_through
from benchmarks.measure import show
from infra.stack import Stack
from strop_schemas.json_codec import parse_fields
from strop_schemas.run import Run
from strop_streams.settings import Settings
from strop_streams.store import open_store

LOAD_A_SECOND = 10_000
_LOAD_PAUSE_SECONDS = 0.01
_MOST_LOAD_SECONDS = 900


def cost(stack: Stack, files: Path, runs: int) -> None:
    show(f"worker on Kafka, {runs:,} runs", "runs a CPU-second", "peak MB")
    rate, whole = rate_after_start(stack, files, runs, WORKER)
    show("one worker", f"{rate:,.0f}", f"{whole.peak_mb:,.0f}")


def sharing(stack: Stack, files: Path, runs: int) -> None:
    with filled_cluster(stack, workload.events_file(files, runs)) as bench:
        costs = work_through(bench, [bench.start("worker"), bench.start("worker")])
        show("CPU seconds of two workers", *(f"{it.cpu_seconds:.1f}" for it in costs))
        with open_store(bench.settings) as store:
            store.log.append([Run(f"agent-{number}", True, "after the restart") for number in range(20)])
            started, worker = time.monotonic(), bench.start("worker")
            store.learn()
            show("seconds from a restart until every agent has learned", f"{time.monotonic() - started:.1f}")
        worker.stop()


def _send_load(settings: Settings) -> None:
    """Each batch holds all the runs that are due, so a slow append does not lower the rate."""
    runs = map(parse_fields, workload.runs(LOAD_A_SECOND * _MOST_LOAD_SECONDS, seed=8))
    with open_store(settings) as store:
        started, sent = time.monotonic(), 0
        while True:
            time.sleep(_LOAD_PAUSE_SECONDS)
            if not (batch := list(islice(runs, int((time.monotonic() - started) * LOAD_A_SECOND) - sent))):
                return
            store.log.append(batch)
            sent += len(batch)


def latency(stack: Stack, files: Path, decisions: int) -> float:
    """The p99 of the milliseconds from a deciding run's end to the client's new strategy, with the worker busy."""
    with filled_cluster(stack, workload.events_file(files, WARM_UP_RUNS)) as bench:
        worker = bench.start("worker")
        load = multiprocessing.get_context("spawn").Process(target=_send_load, args=(bench.settings,), daemon=True)
        try:
            with patch.dict(os.environ, bench.environment), open_store() as store:
                store.learn()
                load.start()
                time.sleep(3)
                started, before = time.monotonic(), sum(store.log.ends().values())
                waits = [milliseconds_to_hear(store, f"probe-{number}") for number in range(decisions)]
                rate = (sum(store.log.ends().values()) - before) / (time.monotonic() - started)
        finally:
            load.kill()
            worker.stop()
    show(f"ms to hear of a decision, at {rate:,.0f} runs/s", "median", "p99", "most")
    p99 = quantiles(waits, n=100, method="inclusive")[98]
    show(f"{decisions} decisions", *(f"{it:,.0f}" for it in (median(waits), p99, max(waits))))
    return p99
