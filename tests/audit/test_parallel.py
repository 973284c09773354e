"""Long logs are folded by several processes, with the same result."""

import pytest

from strop_streams.audit import parallel
from strop_streams.embedded import building
from strop_streams.shards import Shard
from tests.support import traffic

SHARDS = [Shard(0, 2), Shard(1, 2)]


@pytest.fixture
def split(monkeypatch):
    def start():
        for module in (parallel, building):
            monkeypatch.setattr(module, "shards_for", lambda _: SHARDS)

    return start


def test_a_rebuild_and_a_verification_are_the_same_in_two_processes(learned, split):
    agents = ["agent-0", "agent-1", "third", "fourth", "fifth"]
    assert all(any(map(shard.covers, agents)) for shard in SHARDS)
    learned.ingest(traffic.runs(300, agents, seed=2))
    expected = learned.contents(), learned.json("replay", "--verify")
    split()
    learned.output("rebuild")
    assert learned.contents() == expected[0]
    assert learned.json("replay", "--verify") == expected[1]
    learned.ingest(traffic.runs(300, agents, seed=3))
    assert learned.sql("SELECT count() AS n, uniqExact(agent, place) AS places FROM runs") == [
        {"n": 1_500, "places": 1_500}
    ]


def test_each_process_reports_the_damage_that_it_meets(strop, lines, split):
    lines[-9]["success"] = "maybe"
    export = strop.write(lines)
    expected = strop.call("replay", export)
    split()
    assert (strop.call("replay", export), expected.code) == (expected, 1)
