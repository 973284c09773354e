"""The embedded store: ingest and replay beside json.loads, other shapes of traffic, and every command and view."""

import json
import time
from pathlib import Path

from benchmarks.measure import Bench, Cost, new_bench, show
from benchmarks.workload import USUAL, Shape, events_file
from strop_streams.store import open_store

# The shape, and its share of the runs.
SHAPES = {
    "1 agent": (Shape(agents=1), 1),
    "no experiments": (Shape(randomised=False), 1),
    "tasks that never repeat": (Shape(tasks=0), 1),
    "scores": (Shape(scored=True), 1),
    "tests": (Shape(tests=True), 1),
    "10,000 agents": (Shape(agents=10_000, randomised=False), 1),
    "tracebacks": (Shape(long_tracebacks=True), 0.25),
}
CROWDS = {
    "100,000 agents": Shape(agents=100_000, randomised=False),
    "1 agent, a new task each run": Shape(agents=1, tasks=0),
}
AGENT = ("--agent", "agent-0")
COMMANDS = [
    ("--help",),
    ("status",),
    ("status", *AGENT),
    ("sql", "SELECT agent, avg(success) FROM runs GROUP BY agent"),
    ("experiment", "list"),
    ("experiment", "show", "trial", *AGENT),
    ("proposals",),
    ("patterns",),
    ("flaky",),
    ("quarantine", "list"),
    ("lessons", "list"),
    ("brief", *AGENT),
    ("convergence", *AGENT),
    ("compare", "a", "b", *AGENT),
    ("recommend", *AGENT),
    ("policy", "show", *AGENT),
    ("policy", "set", "--min-sample", "200", *AGENT),
    ("cycle",),
    ("doctor",),
]


def parse_seconds(path: Path) -> float:
    started = time.process_time()
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            json.loads(line)
    return time.process_time() - started


def _show(name: str, runs: int, cost: Cost, *more: str) -> None:
    show(name, f"{runs / cost.cpu_seconds:,.0f}", f"{cost.peak_mb:,.0f}", *more)


def ingest_and_replay(files: Path, runs: int) -> dict[str, float]:
    """Returns each one's CPU time over that of json.loads, and how ingest grows from a tenth of the runs."""
    show("embedded", "runs a CPU-second", "peak MB", "times json.loads")
    path = events_file(files, runs)
    with new_bench() as bench:
        tenth = bench.strop("ingest", "--operator", events_file(files, runs // 10))
        _show(f"ingest of {runs // 10:,} runs", runs // 10, tenth)
    with new_bench() as bench:
        costs = {"ingest": bench.strop("ingest", "--operator", path)}
        parse = parse_seconds(path)
        costs["replay"] = bench.strop("replay", "--verify")
    for name, cost in costs.items():
        _show(f"{name} of {runs:,} runs", runs, cost, f"{cost.cpu_seconds / parse:.1f}")
    ratios = {name: cost.cpu_seconds / parse for name, cost in costs.items()}
    return ratios | {"growth": costs["ingest"].cpu_seconds / tenth.cpu_seconds, "peak MB": costs["ingest"].peak_mb}


def shape_ratios(files: Path, runs: int) -> dict[str, float]:
    """What a run of each shape costs over one of the usual traffic, with start-up taken off both."""

    def ingest(count: int, shape: Shape) -> Cost:
        with new_bench() as bench:
            return bench.strop("ingest", "--operator", events_file(files, count, shape))

    show(f"ingest of {runs:,} runs", "runs a CPU-second", "peak MB", "times the usual")
    start_up, usual, ratios = ingest(20, USUAL).cpu_seconds, ingest(runs, USUAL), {}
    _show("the usual traffic", runs, usual)
    for name, (shape, share) in SHAPES.items():
        cost = ingest(int(runs * share), shape)
        ratios[name] = (cost.cpu_seconds - start_up) / share / (usual.cpu_seconds - start_up)
        _show(name, int(runs * share), cost, f"{ratios[name]:.1f}")
    return ratios


def crowds(files: Path, runs: int) -> None:
    show(f"ingest of {runs:,} runs", "runs a CPU-second", "peak MB")
    for name, shape in CROWDS.items():
        with new_bench() as bench:
            _show(name, runs, bench.strop("ingest", "--operator", events_file(files, runs, shape)))


def commands(bench: Bench) -> None:
    """On a store that holds the usual traffic."""
    with open_store(bench.settings) as store:
        applied = store.query("SELECT decision_id FROM decisions WHERE kind = 'strategy_applied' LIMIT 1")
        views = store.query("SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View'")
        show("first 1,000 rows of a view", "seconds")
        for view in views:
            started = time.monotonic()
            store.query(f"SELECT * FROM {view['name']} LIMIT 1000")
            show(view["name"], f"{time.monotonic() - started:.2f}")
    show("command", "seconds")
    for command in [*COMMANDS, *(("explain", row["decision_id"]) for row in applied)]:
        show(f"strop {' '.join(command)}"[:46], f"{bench.strop(*command).seconds:.2f}")


def whole_log(files: Path, runs: int) -> None:
    show(f"over a log of {runs:,} runs", "runs a CPU-second", "peak MB")
    with new_bench() as bench:
        bench.strop("ingest", "--operator", events_file(files, runs))
        for command in (("export",), ("rebuild",), ("ingest", "--operator", events_file(files, runs))):
            _show("ingest again" if command[0] == "ingest" else command[0], runs, bench.strop(*command))
