"""Producers that know nothing of Strop, on the real broker. They share one worker, which is slow to start."""

import json
import os
import runpy
import subprocess
from pathlib import Path

from confluent_kafka import Producer

from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.support import traffic
from tests.support.cluster import wait_until

EXAMPLES = Path(__file__).parents[2] / "examples/kafka"
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


def runs_of(*agents, count=200):
    return list(traffic.runs(count, agents))


def send(producer, runs):
    for run in runs:
        producer.produce(Settings.from_environment().events_topic, json.dumps(run), run["agent"])
    assert producer.flush(60) == 0
    return runs


def librdkafka(**options):
    return Producer({"bootstrap.servers": os.environ["STROP_KAFKA"], "linger.ms": 50, **options})


def with_each_codec():
    """By librdkafka's own partitioner, which sends most agents to another partition than their home."""
    return [run for it in CODECS for run in send(librdkafka(**{"compression.type": it}), runs_of(it, f"{it}-too"))]


def in_transactions():
    producer, committed = librdkafka(**{"transactional.id": os.environ["STROP_TOPIC_PREFIX"]}), []
    producer.init_transactions(60)
    runs = runs_of(*(f"transactional-{number}" for number in range(4)), count=400)
    # The last one aborts, so the partitions end in records that no reader is given.
    for number, commits in enumerate([True, False, True, False]):
        producer.begin_transaction()
        sent = send(producer, runs[number * 100 :][:100])
        if commits:
            producer.commit_transaction(60)
            committed += sent
        else:
            producer.abort_transaction(60)
    return committed


def by_javas_console_producer():
    runs = runs_of("java-größe")
    java = ["java", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-cp", os.environ["STROP_TEST_KAFKA_CLASSPATH"]]
    target = ["--bootstrap-server", os.environ["STROP_KAFKA"], "--topic", Settings.from_environment().events_topic]
    lines = "".join(f"{run['agent']}\t{json.dumps(run, ensure_ascii=False)}\n" for run in runs)
    command = [*java, "org.apache.kafka.tools.ConsoleProducer", *target, "--property", "parse.key=true"]
    subprocess.run(command, input=lines.encode(), check=True, capture_output=True, timeout=120)
    return runs


def test_any_producers_runs_are_learned_as_if_they_had_been_ingested(cluster):
    cluster.start_worker()
    with open_store() as store:
        store.log.ends()
        runs = [*with_each_codec(), *by_javas_console_producer(), *in_transactions()]
        wait_until(lambda: cluster.sql("SELECT count() AS n FROM runs")[0]["n"] >= len(runs))
        store.learn()
    on_kafka = cluster.contents()
    with cluster.embedded():
        cluster.ingest(runs)
        assert on_kafka == cluster.contents()
    assert on_kafka["decisions"]

    for example in ("avro_producer.py", "json_producer.py"):
        runpy.run_path(str(EXAMPLES / example))
    query = "SELECT agent, count(), sum(success), max(context['tier']) FROM runs WHERE agent IN ('billing', 'research')"
    wait_until(lambda: cluster.sql("SELECT count() AS n FROM runs") == [{"n": len(runs) + 20}])
    rows = cluster.sql(f"{query} GROUP BY agent ORDER BY agent")
    assert [list(row.values()) for row in rows] == [["billing", 10, 9, ""], ["research", 10, 9, "pro"]]
    assert cluster.sql("SELECT cause FROM rejected_events") == []
    assert cluster.call("replay", "--verify").code == 0
