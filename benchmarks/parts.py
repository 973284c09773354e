"""The parts of `make bench`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import client, dashboard, embedded, files, intake, interfaces, worker
from benchmarks.measure import new_bench
from benchmarks.workload import USUAL, Shape, events_file
from infra.stack import Stack, running_stack


def _on_kafka(measure: Callable[[Stack, Path, int], None], folder: Path, size: int) -> None:
    with running_stack() as stack:
        measure(stack, folder, size)


def _large_store(shape: Shape, folder: Path, runs: int) -> None:
    with new_bench() as bench:
        cost = bench.strop("ingest", "--operator", events_file(folder, runs, shape))
        print(f"{runs:,} runs stored at {runs / cost.cpu_seconds:,.0f} a CPU-second, in {cost.peak_mb:,.0f} MB")
        embedded.commands(bench)
        dashboard.main(bench, shape)


# What each part does with a folder and a size, and its full size.
PARTS: dict[str, tuple[Callable[[Path, int], object], int]] = {
    "embedded": (embedded.ingest_and_replay, 2_000_000),
    "worker": (lambda *args: _on_kafka(worker.cost, *args), 1_000_000),
    "sharing": (lambda *args: _on_kafka(worker.sharing, *args), 1_000_000),
    "latency": (lambda *args: _on_kafka(worker.latency, *args), 100),
    "client": (lambda *_: client.main(), 1),
    "shapes": (embedded.shape_ratios, 500_000),
    "crowds": (embedded.crowds, 1_000_000),
    "files": (lambda _, runs: files.main(runs), 100_000),
    "http": (lambda _, runs: intake.main(runs), 200_000),
    "interfaces": (lambda _, runs: interfaces.main(runs), 1_000_000),
    "log": (embedded.whole_log, 400_000),
    "large": (partial(_large_store, USUAL), 10_000_000),
    "large-scored": (partial(_large_store, Shape(scored=True)), 10_000_000),
    "large-tests": (partial(_large_store, Shape(tests=True)), 10_000_000),
}


def run_part(name: str, folder: Path, scale: float) -> None:
    measure, size = PARTS[name]
    measure(folder, int(size * scale))
    print(flush=True)
