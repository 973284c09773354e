"""CPU time a run of `strop ingest` for each file format: reading alone, and the whole command.

python -m benchmarks.files [RUNS]
"""

import csv
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.sax.saxutils import escape

from tests.support import traffic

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


def cpu_seconds(path: Path, *flags: str) -> float:
    with TemporaryDirectory() as home:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("STROP_")}
        command, before = [sys.executable, "-m", "strop", "ingest", str(path), *flags], os.times()
        subprocess.run(command, env=environment | {"STROP_HOME": home}, check=True, capture_output=True)
        return sum(os.times()[2:4]) - sum(before[2:4])


def main(count: int) -> None:
    runs = [run | {"experiment": None} for run in traffic.runs(count, ["a", "b", "c", "d"])]
    modes = (["--dry-run"], [])
    with TemporaryDirectory() as folder:
        path = Path(folder, "runs")
        path.write_text(json.dumps(runs[0]))
        start_up = [cpu_seconds(path, *mode) for mode in modes]
        print("| Format | Reading, µs | Whole command, µs |\n|---|---|---|")
        for name, flags in formats(path, runs):
            seconds = [cpu_seconds(path, *flags, *mode) - fixed for mode, fixed in zip(modes, start_up, strict=True)]
            print(f"| {name} | {seconds[0] / count * 1e6:.0f} | {seconds[1] / count * 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 60_000)
