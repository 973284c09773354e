"""CPU time a run of `strop ingest` for each file format, less start-up: reading alone, and the whole command.

python -m benchmarks.files [RUNS]
"""

import csv
import json
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from benchmarks import traces, workload
from benchmarks.measure import new_bench, show

COLUMNS = ("run_id", "agent", "task", "strategy", "success", "duration_ms", "cost_usd", "timestamp", "error", "context")


def write_table(path: Path, runs: list[dict[str, Any]], separator: str) -> None:
    with path.open("w", newline="") as file:
        table = csv.DictWriter(file, COLUMNS, delimiter=separator, extrasaction="ignore")
        table.writeheader()
        table.writerows(run | {"context": json.dumps(run["context"])} for run in runs)


def in_german(run: dict[str, Any]) -> dict[str, Any]:
    time = f"{datetime.fromisoformat(run['timestamp']):%d.%m.%Y %H:%M:%S}"
    return run | {"cost_usd": f"{run['cost_usd']:.5f}".replace(".", ","), "timestamp": time}


def as_testcase(run: dict[str, Any]) -> str:
    failure = f"<failure>{escape(run['error'])}</failure>" if "error" in run else ""
    names = f'classname="{run["agent"]}" name="{run["task"]}"'
    return f'<testcase {names} time="{run["duration_ms"] / 1e3}">{failure}</testcase>'


def formats(path: Path, runs: list[dict[str, Any]]) -> Iterator[tuple[str, list[str]]]:
    """Writes the runs to the path in each format in turn, and yields its name and flags."""
    path.write_text("\n".join(map(json.dumps, runs)))
    yield "JSON Lines", []
    path.write_text("\n".join(json.dumps(run | {"note": 1}).replace('"success"', '"ok"') for run in runs))
    yield "JSON Lines with --map and an extra field", ["--map", "success=ok"]
    path.write_text(json.dumps(runs, indent=1))
    yield "JSON array", []
    write_table(path, runs, ",")
    yield "CSV", []
    write_table(path, list(map(in_german, runs)), ";")
    yield "CSV with decimal commas and local dates", []
    path.write_text(f"<testsuite>{''.join(map(as_testcase, runs))}</testsuite>")
    yield "JUnit XML", ["--agent", "ci", "--repeated-names", "attempts"]
    for with_steps, spans in ((False, "1 span"), (True, "4 spans")):
        with path.open("w") as file:
            file.writelines(json.dumps(export) + "\n" for export in traces.exports(runs, with_steps))
        yield f"OTLP JSON, {spans} a run", []
    scores = [{"type": "run_scored", "agent": it["agent"], "run_id": it["run_id"], "score": 0.5} for it in runs]
    path.write_text("\n".join(map(json.dumps, runs + scores)))
    yield "JSON Lines, and then a score for each", []


def cpu_seconds(path: Path, *flags: str) -> float:
    with new_bench() as bench:
        return bench.strop("ingest", path, *flags).cpu_seconds


def main(count: int) -> None:
    runs = list(workload.runs(count, workload.Shape(randomised=False)))
    modes = (["--dry-run"], [])
    with new_bench() as scratch:
        (path := scratch.folder / "runs").write_text(json.dumps(runs[0]))
        start_up = [min(cpu_seconds(path, *mode) for _ in range(2)) for mode in modes]
        show(f"strop ingest of {count:,} runs, µs a run", "reading", "whole command")
        for name, flags in formats(path, runs):
            seconds = [cpu_seconds(path, *flags, *mode) - fixed for mode, fixed in zip(modes, start_up, strict=True)]
            show(name, *(f"{it / count * 1e6:.0f}" for it in seconds))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
