"""What a long history costs on the embedded store: `python -m benchmarks.history [RUNS]`, or `... retention`."""

import sys
import time
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from benchmarks import workload
from benchmarks.measure import Cost, new_bench, show
from strop_processors import versions
from strop_schemas.json_codec import parse_fields
from strop_streams.deletion.retention import prune
from strop_streams.store import open_store

_DAYS, _DAYS_KEPT, _RUNS_A_DAY = 12, 3, 100_000
_ERASED_RUN = '{"agent": "agent-1", "success": false, "error": "No contract", "context": {"customer": "acme"}}'


def commands(runs: int) -> None:
    def report(name: str, cost: Cost) -> None:
        show(name, f"{cost.cpu_seconds:.1f}", f"{cost.seconds:.1f}", f"{cost.peak_mb:.0f}")

    with new_bench() as bench:
        show(f"{runs:,} runs of 20 agents", "CPU seconds", "seconds", "peak MB")
        (erased := bench.folder / "erased.jsonl").write_text(_ERASED_RUN)
        events = workload.events_file(bench.folder, runs)
        report("ingest", bench.strop("ingest", "--operator", events, erased))
        events.unlink()
        report("status", bench.strop("status"))
        report("the first status under new rules", bench.start("upgraded", "status", module=__spec__.name).finish())
        for command in (
            ("backup", bench.folder / "backup"),
            ("replay", "--verify"),
            ("rebuild",),
            ("erase", "--context", "customer=acme", "--yes"),
        ):
            report(command[0], bench.start("upgraded", *command, module=__spec__.name).finish())


def retention() -> None:
    """Steady traffic, pruned after each day."""
    show(f"{_RUNS_A_DAY:,} runs a day, {_DAYS_KEPT} days kept", "log, MB", "tables, MB", "CPU s to prune")
    events, starts = map(parse_fields, workload.events(_DAYS * _RUNS_A_DAY)), []
    with new_bench() as bench:
        for day in range(_DAYS):
            starts.append(datetime.now(UTC))
            with open_store(bench.settings) as store:
                for _ in range(10):
                    store.log.append(list(islice(events, _RUNS_A_DAY // 10)))
                store.learn()
                started = time.process_time()
                prune(store, starts[max(0, day + 1 - _DAYS_KEPT)])
                seconds = time.process_time() - started
            home = bench.settings.home
            show(f"day {day + 1}", _megabytes(home / "log.sqlite"), _megabytes(home / "clickhouse"), f"{seconds:.1f}")


def _megabytes(path: Path) -> str:
    return f"{sum(it.stat().st_size for it in (path, *path.rglob('*')) if it.is_file()) / 1e6:.1f}"


# At import, so that the processes of a parallel fold have the new rules too.
if sys.argv[1:2] == ["upgraded"]:
    versions.RULES_VERSION += 1

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["upgraded", *arguments]:
            from strop.cli.main import main

            main(arguments)
        case ["retention"]:
            retention()
        case arguments:
            commands(int(arguments[0]) if arguments else 1_000_000)
