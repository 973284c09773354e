import json
import subprocess
import sys

from strop_streams.kafka import rebuild
from strop_streams.kafka.transport import Outgoing
from strop_streams.shards import Shard
from strop_streams.store import open_store
from tests.audit.test_rule_change import AFTER, BEFORE
from tests.support import next_release, traffic
from tests.support.cluster import wait_until


def stop(worker):
    worker.terminate()
    assert worker.wait() == 0
    with open_store() as store:
        wait_until(lambda: not store.log.worker_count())


def decisions_sent():
    with open_store() as store:
        return [(it.agent, it.seq) for decisions, _ in store.log.read_decisions({}) for it in decisions]


def start_next_release(cluster):
    with cluster.worker_log.open("ab") as log:
        command = [sys.executable, "-m", "tests.support.next_release", "worker"]
        cluster.workers.append(subprocess.Popen(command, stdout=log, stderr=log))
    return cluster.workers[-1]


def test_an_export_moves_to_kafka_where_it_is_verified_and_rebuilt(cluster, monkeypatch):
    path = cluster.folder / "export.jsonl"
    with cluster.embedded():
        cluster.ingest(traffic.fleet(2_000, agents=5))
        expected = cluster.contents()
        path.write_text(cluster.output("export"))
    cluster.output("ingest", "--operator", "--no-wait", path)
    assert cluster.json("replay", "--verify")["not_made_yet"] == len(expected["decisions"])
    worker = cluster.start_worker()
    cluster.output("ingest", "--operator", path)
    assert cluster.contents() == expected
    assert cluster.json("replay", "--verify")["decisions"] == len(expected["decisions"])

    refusal = cluster.call("rebuild")
    assert (refusal.code, "stop the workers" in refusal.err) == (2, True)
    stop(worker)
    with open_store() as store, store.database() as database:
        database.execute(f"DROP DATABASE {database.name} SYNC")
    monkeypatch.setattr(rebuild, "shards_for", lambda _: [Shard(0, 2), Shard(1, 2)])
    cluster.output("rebuild")
    assert cluster.contents() == expected
    assert len(decisions_sent()) == len(expected["decisions"])

    cluster.start_worker()
    cluster.ingest([{"type": "policy_set", "agent": "agent-0", "min_sample": 9}])
    assert len(decisions_sent()) == len(expected["decisions"]) + 1
    path.write_text(cluster.output("export"))
    assert cluster.json("replay", "--verify", path)["decisions"] == len(expected["decisions"]) + 1

    with open_store() as store:
        store.log.transport.send(store.settings.decisions_topic, [Outgoing(0, "agent-0", b"junk")])
        (last,) = store.decisions("agent IN {ids:Array(String)} AND seq = 1", ["agent-1"])
        store.log.append_decisions([last, last.model_copy(update={"summary": "Something else"})])
    result = cluster.call("replay", "--verify", "--json")
    texts = sorted(finding["text"] for finding in json.loads(result.out)["findings"])
    assert (result.code, len(texts)) == (1, 2)
    assert ("twice with different content" in texts[0], "not a decision" in texts[1]) == (True, True)


def test_new_workers_take_over_as_the_embedded_store_does(cluster, monkeypatch):
    worker = cluster.start_worker()
    cluster.call("ingest", "--operator", cluster.write(BEFORE))
    with cluster.embedded():
        cluster.call("ingest", "--operator", cluster.write(BEFORE))
    stop(worker)

    next_release.install(monkeypatch.setattr)
    worker = start_next_release(cluster)
    cluster.ingest(AFTER)
    wait_until(lambda: len(cluster.sql("SELECT 1 FROM runs")) == 1_600)
    with cluster.embedded():
        cluster.ingest(AFTER)
        expected = cluster.contents()
    wait_until(lambda: cluster.contents() == expected, seconds=30)
    assert sorted(decisions_sent()) == [(row["agent"], row["seq"]) for row in expected["decisions"]]
    assert cluster.json("replay", "--verify")["under_older_rules"] > 0

    stop(worker)
    assert cluster.start_worker().wait() == 2
    assert "upgrade" in cluster.worker_log.read_text()


def test_a_history_with_a_rule_change_moves_to_running_workers(cluster, monkeypatch):
    path = cluster.folder / "export.jsonl"
    with cluster.embedded():
        cluster.call("ingest", "--operator", cluster.write(BEFORE))
    next_release.install(monkeypatch.setattr)
    start_next_release(cluster)
    with cluster.embedded():
        cluster.ingest(AFTER)
        # Statistics that were carried over from the older rules can differ from those of a fold from the start.
        cluster.output("rebuild")
        expected = cluster.contents()
        path.write_text(cluster.output("export"))
    wait_until(lambda: "holding 4 of 4" in cluster.worker_log.read_text())
    cluster.call("ingest", "--operator", path)
    assert cluster.contents() == expected
    assert len(decisions_sent()) == len(expected["decisions"])
    assert cluster.call("replay", "--verify").code == 0
