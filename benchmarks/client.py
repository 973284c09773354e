"""What the client costs an agent, and how soon a decision reaches it: `python -m benchmarks.client`.

It uses a throwaway embedded store, or the Kafka that `infra/with-stack` starts.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import cycle
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import strop
from benchmarks.intake import serving
from benchmarks.measure import new_bench
from strop_schemas.events.experiments import ExperimentStarted
from strop_schemas.events.policy import PolicySet
from strop_streams.store import Store, open_store

CALLS = 50_000
DECISIONS = 15
_PATIENCE_SECONDS = 60


def _wait(seconds: float, deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError("the worker has made no decision")
    time.sleep(seconds)


def experimenting(store: Store, agent: str, **design: Any) -> strop.Client:
    plan = ExperimentStarted(agent=agent, experiment="e", baseline="old", strategies=["old", "new"], **design)
    policy = PolicySet.model_validate({"agent": agent, "auto_apply": True})
    store.log.append([policy, plan])
    client = strop.Client(agent, source="benchmark")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while client.assign().experiment is None:
        _wait(0.01, deadline)
    return client


def milliseconds_to_hear(store: Store, agent: str) -> float:
    """From the end of the run that decides an experiment to the first assignment of its winner."""
    ended_at, deadline = {}, time.monotonic() + _PATIENCE_SECONDS
    with experimenting(store, agent) as client:
        while (assigned := client.assign()).experiment:
            ended_at[client.record(success=assigned.strategy == "new", assignment=assigned)] = time.perf_counter()
            _wait(0.005, deadline)
        heard_at = time.perf_counter()
    decisions = (it for page, _ in store.log.read_decisions({}, agent) for it in page)
    applied = next(it for it in decisions if it.kind == "strategy_applied")
    return 1e3 * (heard_at - ended_at[applied.run_id or ""])


def print_costs(client: strop.Client, sticky: strop.Client, routed: strop.Client) -> None:
    topics = cycle({"topic": f"topic-{number}"} for number in range(50))

    def block() -> None:
        with client.run("task") as run:
            run.tokens = 5

    def assigned_block() -> None:
        with client.run("task") as run:
            run.assign()

    calls: dict[str, Callable[[], object]] = {
        "record": lambda: client.record("task", success=True, tokens=5),
        "with run": block,
        "with run, assigned": assigned_block,
        "assign": client.assign,
        "assign, sticky": lambda: sticky.assign(key="user-17"),
        "assign, routed": lambda: routed.assign(context=next(topics)),
        "score": lambda: client.score("run", 0.5),
    }
    measure(client, calls)


def measure(client: strop.Client, calls: dict[str, Callable[[], object]]) -> None:
    for name, call in calls.items():
        own, whole = time.thread_time(), time.process_time()
        for _ in range(CALLS):
            call()
        own = time.thread_time() - own
        client.flush(60)
        whole = time.process_time() - whole
        print(f"{name}: {own / CALLS * 1e6:.1f} µs in the caller, {whole / CALLS * 1e6:.1f} µs in all threads")
    print(client.delivery())


def main() -> None:
    with TemporaryDirectory() as home:
        os.environ["STROP_HOME"] = home
        with open_store() as store:
            worker = subprocess.Popen([sys.executable, "-m", "strop", "worker"], stderr=subprocess.DEVNULL)
            try:
                waits = [milliseconds_to_hear(store, f"agent-{number}") for number in range(DECISIONS)]
                plain, sticky = experimenting(store, "plain"), experimenting(store, "sticky", sticky=True)
                routed = experimenting(store, "routed", per=["topic"])
            finally:
                worker.terminate()
                worker.wait()
            print(f"deciding run to new strategy: median {median(waits):.0f} ms, most {max(waits):.0f} ms")
            with plain, sticky, routed:
                print_costs(plain, sticky, routed)
    with new_bench() as bench, serving(bench) as (server, _), strop.Client("a", url=str(server.base_url)) as client:
        measure(client, {"record, over HTTP": lambda: client.record("task", success=True, tokens=5)})


if __name__ == "__main__":
    main()
