"""A busy fleet stays in memory however long it has run."""

import tracemalloc

import pytest

from strop_processors import id_index, recent_runs, registry
from strop_processors.fold import Fleet
from strop_processors.snapshot import dump_agent, load_agent
from strop_schemas.json_codec import parse_fields
from strop_schemas.run import Run
from strop_streams.partition import Partition
from strop_streams.settings import Settings
from strop_streams.store import open_store


def test_old_ids_leave_memory_before_their_agents_do(embedded_home, monkeypatch):
    monkeypatch.setattr(registry, "LEARNERS", ())
    monkeypatch.setattr(recent_runs, "WHOLE_RUNS", 10)
    monkeypatch.setattr(id_index, "BLOCK_IDS", 2_048)
    monkeypatch.setattr("strop_streams.pipeline._Cadence.is_due", lambda *_: True)
    evicted = []
    monkeypatch.setattr(Partition, "evict", lambda _, names: evicted.extend(names))
    runs = [Run(f"agent-{number % 4}", True, str(number)) for number in range(400_000)]
    with open_store(Settings(home=embedded_home, state_memory_mb=3)) as store:
        for start in range(0, len(runs), 20_000):
            store.log.append(runs[start : start + 20_000])
            store.learn()
        store.log.append(runs[::97])
        store.learn()
        assert (evicted, store.query("SELECT count() AS n FROM runs")) == ([], [{"n": len(runs)}])


@pytest.mark.parametrize("source", [None, "ci"])
def test_the_footprint_of_a_long_experiment_is_near_its_memory(source):
    start = {"type": "experiment_started", "agent": "a", "experiment": "e", "baseline": "x", "strategies": ["x", "y"]}
    runs = [
        Run("a", it % 7 > 0, str(it), task=f"t{it % 99}", strategy="xy"[it % 2], experiment="e", source=source)
        for it in range(60_000)
    ]
    (fleet := Fleet()).fold([parse_fields(start), *runs])
    agent = fleet["a"]
    agent.take_decisions(), agent.take_reports()
    state = dump_agent(agent)
    load_agent(state)
    tracemalloc.start()
    try:
        agent, memory = load_agent(state), tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.7 * memory < agent.footprint() < 1.5 * memory
