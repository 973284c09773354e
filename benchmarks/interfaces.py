"""How long one command, request or tool call takes, on a small store and on a large one.

python -m benchmarks.interfaces [RUNS]
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from statistics import median

import httpx
from mcp import Client, StdioServerParameters

from benchmarks import traces, workload
from benchmarks.intake import serving
from benchmarks.measure import Bench, new_bench, show

SMALL_RUNS = 2_000
_COMMANDS, _REQUESTS = 7, 200
_AGENT = "agent-1"
_ROUTED = {"agent": "routed", "experiment": "e", "baseline": "a", "strategies": ["a", "b"], "per": ["topic"]}

Timings = Iterator[tuple[str, float]]


def _median_ms(call: Callable[[], object], times: int) -> float:
    """After one call that is not counted."""
    call()
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return 1e3 * median(seconds)


def _commands(bench: Bench, where: str) -> Timings:
    for command in (["status"], ["patterns"], ["sql", "SELECT count() FROM runs"]):
        yield f"strop {command[0]}{where}", 1e3 * median(bench.strop(*command).seconds for _ in range(_COMMANDS))


async def _tool_call_ms(bench: Bench) -> float:
    server = StdioServerParameters(command=sys.executable, args=["-m", "strop", "mcp"], env=bench.environment)
    seconds = []
    async with Client(server) as client:
        for _ in range(_COMMANDS):
            started = time.perf_counter()
            assert not (await client.call_tool("list_patterns", {"agent": _AGENT})).is_error
            seconds.append(time.perf_counter() - started)
    return 1e3 * median(seconds)


def _requests(client: httpx.Client, stored_run: str) -> Timings:
    new_runs, numbers = workload.runs(10 * _REQUESTS, replace(workload.USUAL, randomised=False), seed=8), count()
    exports = iter([json.dumps(next(traces.exports([next(new_runs)], True))) for _ in range(_REQUESTS + 1)])
    as_json = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    tool = {"name": "list_patterns", "arguments": {"agent": _AGENT}}
    questions: dict[str, Callable[[], httpx.Response]] = {
        "GET /api/get_status": lambda: client.get("/api/get_status"),
        "MCP over HTTP, list_patterns": lambda: client.post(
            "/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}, headers=as_json
        ),
    }
    of_agents: dict[str, Callable[[], httpx.Response]] = {
        "GET /v1/assignment": lambda: client.get("/v1/assignment", params={"agent": _AGENT}),
        "GET /v1/assignment, routed": lambda: client.get(f"/v1/assignment?agent=routed&context=topic={next(numbers)}"),
        "OFREP, one flag": lambda: client.post("/ofrep/v1/evaluate/flags/default", json={"context": {"agent": _AGENT}}),
        "GET /v1/brief": lambda: client.get("/v1/brief", params={"agent": _AGENT}),
        "POST one run": lambda: client.post("/v1/events", json=next(new_runs)),
        "POST one late score": lambda: client.post("/v1/events", content=stored_run),
        "POST one trace": lambda: client.post("/v1/traces", content=next(exports), headers=as_json),
    }
    for requests, times in ((questions, _COMMANDS), (of_agents, _REQUESTS)):
        for name, request in requests.items():
            yield name, _median_ms(lambda: request().raise_for_status(), times)  # noqa: B023


def _timings(runs: int) -> Timings:
    with new_bench() as bench:
        (routed := bench.folder / "routed.jsonl").write_text(json.dumps({"type": "experiment_started", **_ROUTED}))
        bench.strop("ingest", "--operator", workload.events_file(bench.folder, runs), routed)
        yield from _commands(bench, "")
        yield "strop mcp, list_patterns", asyncio.run(_tool_call_ms(bench))
        oldest = next(workload.runs(1))
        score = {"type": "run_scored", "agent": oldest["agent"], "run_id": oldest["run_id"], "score": 0.5}
        with serving(bench) as (client, _):
            remote = replace(bench, environment=bench.environment | {"STROP_URL": str(client.base_url)})
            yield from _commands(remote, ", through the server")
            yield from _requests(client, json.dumps(score))


def start_up() -> None:
    costs = []
    for _ in range(_COMMANDS):
        with new_bench() as bench:
            costs.append(bench.strop("ingest", workload.events_file(bench.folder, 1, workload.Shape(randomised=False))))
    seconds, megabytes = median(it.cpu_seconds for it in costs), median(it.peak_mb for it in costs)
    print(f"strop ingest of one run into a new store: {seconds:.2f} CPU-seconds, {megabytes:,.0f} MB")


def main(runs: int) -> None:
    start_up()
    small, large = dict(_timings(SMALL_RUNS)), dict(_timings(runs))
    show("median ms", f"{SMALL_RUNS:,} runs stored", f"{runs:,} runs stored")
    for name in small:
        show(name, f"{small[name]:,.1f}", f"{large[name]:,.1f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
