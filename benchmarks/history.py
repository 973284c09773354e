"""What a long history costs on the embedded store: `python -m benchmarks.history [RUNS]`, or `... retention`."""

import sys
import time
from datetime import UTC, datetime
from itertools import islice

from benchmarks import workload
from benchmarks.measure import Cost, new_bench, show
from strop_processors import versions
from strop_schemas.json_codec import parse_fields
from strop_streams.deletion.retention import prune
from strop_streams.embedded.store import EmbeddedStore

_DAYS, _DAYS_KEPT, _RUNS_A_DAY = 14, 3, 100_000
# Few agents, so that each one's bounded state is soon full.
_STEADY = workload.Shape(agents=2)
_IN_LOG = {
    "events": "SELECT sum(length(lines) + length(keys)) FROM segments",
    "checkpoints": "SELECT sum(length(data)) FROM sealed",
    "decisions": "SELECT sum(length(body)) FROM decisions",
}
_IN_TABLES = ("run_rows", "report_rows", "snapshot_rows")
_TABLE_BYTES = "SELECT sum(bytes_on_disk) AS bytes FROM system.parts WHERE table = {table:String}"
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
            ("prune", "--days", "0"),
        ):
            report(command[0], bench.start("upgraded", *command, module=__spec__.name).finish())


def retention() -> None:
    """Steady traffic, pruned after each day."""
    title = f"{_RUNS_A_DAY:,} runs a day, {_DAYS_KEPT} days kept: MB of"
    show(title, *_IN_LOG, *_IN_TABLES, "all files", "CPU s to prune")
    events, starts = map(parse_fields, workload.events(_DAYS * _RUNS_A_DAY, _STEADY)), []
    with new_bench() as bench:
        for day in range(_DAYS):
            starts.append(datetime.now(UTC))
            with EmbeddedStore(bench.settings) as store:
                for _ in range(10):
                    store.log.append(list(islice(events, _RUNS_A_DAY // 10)))
                store.learn()
            with EmbeddedStore(bench.settings) as store:
                started = time.process_time()
                prune(store, starts[max(0, day + 1 - _DAYS_KEPT)])
                seconds = time.process_time() - started
                sizes = [store.log.file.db.execute(sql).fetchone()[0] or 0 for sql in _IN_LOG.values()]
                sizes += [store.query(_TABLE_BYTES, table=table)[0]["bytes"] for table in _IN_TABLES]
            sizes.append(sum(it.stat().st_size for it in bench.settings.home.rglob("*") if it.is_file()))
            show(f"day {day + 1}", *(f"{size / 1e6:.2f}" for size in sizes), f"{seconds:.1f}")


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
