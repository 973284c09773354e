"""How long each page of the dashboard takes on a full store: at rest, and while runs keep coming in."""

import json
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import httpx

from benchmarks import workload
from benchmarks.intake import serving
from benchmarks.measure import Bench, show
from strop.server.dashboard.visit import url
from strop_streams.rollups import roll_up
from strop_streams.store import open_store

TARGET_MS = 500
ROUNDS = 10
RUNS_A_SECOND = 2_000

_POSTS_A_SECOND = 4
_START_SECONDS = 60
_LAST_DECISION = "SELECT decision_id FROM decisions ORDER BY kind = 'strategy_applied' DESC, time DESC LIMIT 1"
_LAST_REVISIONS = "SELECT previous, revision FROM convergence WHERE agent = {agent:String} ORDER BY number DESC LIMIT 1"


def main(bench: Bench, shape: workload.Shape) -> None:
    """The store must hold the workload of this shape. This adds runs to it."""
    stored, pages = _pages(bench)
    with serving(bench) as (client, _):
        _show(f"Pages: {stored:,} runs", _load(client, pages))
        with _inflow(client, shape, seed=stored) as posted:
            # The fold loads its libraries and its snapshot with the first runs: that is start-up, not a page's cost.
            deadline = time.monotonic() + _START_SECONDS
            while f"{stored:,} runs" in client.get("/").text:
                if time.monotonic() > deadline:
                    raise RuntimeError("the posted runs are not being learned")
                time.sleep(0.2)
            started, posted_before = time.monotonic(), sum(posted)
            milliseconds = _load(client, pages)
            rate = (sum(posted) - posted_before) / (time.monotonic() - started)
    _show(f"Pages: {stored:,} runs, {rate:,.0f} more a second", milliseconds)


def _load(client: httpx.Client, pages: dict[str, str]) -> dict[str, list[float]]:
    milliseconds: dict[str, list[float]] = {name: [] for name in pages}
    for _ in range(ROUNDS):
        for name, address in pages.items():
            milliseconds[name].append(1_000 * client.get(address).raise_for_status().elapsed.total_seconds())
    return milliseconds


def _show(title: str, milliseconds: dict[str, list[float]]) -> None:
    show(title, "median ms", "worst ms", f"within {TARGET_MS} ms")
    for name, times in milliseconds.items():
        within = sum(it <= TARGET_MS for it in times)
        show(f"  {name}", f"{statistics.median(times):,.0f}", f"{max(times):,.0f}", f"{within} of {ROUNDS}")


def _pages(bench: Bench) -> tuple[int, dict[str, str]]:
    with open_store(bench.settings) as store:
        store.refresh()
        # A server would do this in its first minute.
        started = time.process_time()
        roll_up(store)
        print(f"The rollups took {time.process_time() - started:.0f} CPU-seconds")
        (fleet,) = store.query("SELECT sum(runs) AS stored FROM agents")
        (pattern,) = store.query("SELECT agent, pattern_id FROM patterns ORDER BY count DESC LIMIT 1")
        (experiment,) = store.query("SELECT agent, experiment FROM experiments ORDER BY runs DESC LIMIT 1")
        (sides,) = store.query(_LAST_REVISIONS, **pattern)
        (decision,) = store.query(_LAST_DECISION)
    return fleet["stored"], {
        "fleet": "/",
        "agent": url("/agent", agent=pattern["agent"]),
        "agent, from a date": url("/agent", agent=pattern["agent"], since="2026-06-03"),
        "experiments": "/experiments",
        "experiment": url("/experiment", agent=experiment["agent"], name=experiment["experiment"]),
        "patterns": "/patterns",
        "pattern": url("/pattern", agent=pattern["agent"], id=pattern["pattern_id"]),
        "flaky": "/flaky",
        "quarantine": "/quarantine",
        "pass rates": "/tasks",
        "pass rates of one agent": url("/tasks", agent=pattern["agent"]),
        "comparison": url("/comparison", agent=pattern["agent"], before=sides["previous"], after=sides["revision"]),
        "convergence": "/convergence",
        "convergence of one agent": url("/convergence", agent=pattern["agent"]),
        "decisions": "/decisions",
        "decision": url("/decision", id=decision["decision_id"]),
        "runs": "/runs",
        "runs, searched": url("/runs", q="hung up", outcome="failed"),
        "runs of a pattern": url("/runs", agent=pattern["agent"], pattern_id=pattern["pattern_id"]),
        "rejected events": "/rejected",
    }


@contextmanager
def _inflow(client: httpx.Client, shape: workload.Shape, seed: int) -> Iterator[list[int]]:
    """Yields the sizes of the posts so far."""
    stop, posted = threading.Event(), []
    runs, size = workload.runs(10**9, shape, seed), RUNS_A_SECOND // _POSTS_A_SECOND

    def post() -> None:
        started = time.monotonic()
        while not stop.wait(started + len(posted) / _POSTS_A_SECOND - time.monotonic()):
            events = islice(runs, size * (2 if shape.scored else 1))
            lines = "".join(json.dumps(event | {"timestamp": None}) + "\n" for event in events)
            client.post(
                "/v1/events", content=lines, headers={"content-type": "application/x-ndjson"}
            ).raise_for_status()
            posted.append(size)

    thread = threading.Thread(target=post)
    thread.start()
    try:
        yield posted
    finally:
        stop.set()
        thread.join()
