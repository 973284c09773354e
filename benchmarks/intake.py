"""`strop serve` on the embedded store: what a run costs it over HTTP and over OTLP, learning included."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import httpx

from benchmarks import traces, workload
from benchmarks.measure import Bench, Process, new_bench, show
from benchmarks.workload import Fields
from strop.server.listening import listen, url_of
from strop_streams.store import open_store

_EVENTS_A_REQUEST = 500
_SHAPE = workload.Shape(randomised=False)


@contextmanager
def serving(bench: Bench) -> Iterator[tuple[httpx.Client, Process]]:
    """A caller that wants the server's cost stops it itself."""
    with listen("127.0.0.1", 0) as free:
        address, port = url_of(free), free.getsockname()[1]
    server = bench.start("serve", "--port", port)
    with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
        try:
            while server.is_running() and not _answers(client):
                time.sleep(0.1)
            yield client, server
        finally:
            if server.popen.returncode is None:
                server.stop()


def _answers(client: httpx.Client) -> bool:
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False


def cpu_seconds(client: httpx.Client) -> float:
    """What the server has used so far, by its own metrics."""
    return float(re.findall(r"(?m)^process_cpu_seconds_total (.*)", client.get("/metrics").text)[0])


def _arrays(events: Iterable[Fields]) -> Iterator[bytes]:
    remaining = iter(events)
    while batch := list(islice(remaining, _EVENTS_A_REQUEST)):
        yield json.dumps(batch).encode()


def _late_scores(count: int) -> Iterator[bytes]:
    """All the runs, and only then a score for each."""
    events = list(workload.runs(count, replace(_SHAPE, scored=True)))
    return _arrays(events[::2] + events[1::2])


def _otlp(encode: Callable[[Fields], bytes], with_steps: bool) -> Callable[[int], Iterator[bytes]]:
    return lambda count: map(encode, traces.exports(workload.runs(count, _SHAPE), with_steps))


class Way(NamedTuple):
    path: str
    content_type: str
    bodies: Callable[[int], Iterator[bytes]]
    # The share of the runs that it is given.
    share: float = 1


_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
WAYS = {
    "JSON": Way("/v1/events", _JSON, lambda count: _arrays(workload.runs(count, _SHAPE))),
    "JSON, and a late score for each": Way("/v1/events", _JSON, _late_scores, 0.5),
    "OTLP protobuf, 1 span a run": Way("/v1/traces", _PROTOBUF, _otlp(traces.as_protobuf, False)),
    "OTLP protobuf, 4 spans a run": Way("/v1/traces", _PROTOBUF, _otlp(traces.as_protobuf, True), 0.25),
    "OTLP JSON, 4 spans a run": Way("/v1/traces", _JSON, _otlp(lambda it: json.dumps(it).encode(), True), 0.25),
}


def measure(name: str, count: int) -> None:
    way = WAYS[name]
    count = int(count * way.share)
    bodies = list(way.bodies(count))
    with new_bench() as bench, serving(bench) as (client, server):
        started = cpu_seconds(client)
        for body in bodies:
            client.post(way.path, content=body, headers={"content-type": way.content_type}).raise_for_status()
        with open_store(bench.settings) as store:
            while store.log.learned() != store.log.ends():
                time.sleep(0.1)
            seconds, cost = cpu_seconds(client) - started, server.stop()
            assert store.query("SELECT count() AS runs FROM runs") == [{"runs": count}]
    show(name, f"{count:,}", f"{count / seconds:,.0f}", f"{count / cost.cpu_seconds:,.0f}", f"{cost.peak_mb:,.0f}")


def main(count: int) -> None:
    show("strop serve, in full batches", "runs", "runs a CPU-second", "with start and stop", "peak MB")
    for name in WAYS:
        measure(name, count)
