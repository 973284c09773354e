"""Erasure and retention on the real broker."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import table_names
from strop_streams.deletion.retention import prune
from strop_streams.kafka.faust_driver import Fetch, OffsetSpan
from strop_streams.kafka.fetch_handler import FetchHandler
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.audit.test_on_kafka import stop
from tests.deletion.test_erasure import CUSTOMER, ERASE, PRIVATE, runs, standing
from tests.support import traffic
from tests.support.cluster import as_records, produce, segment_records, wait_until


def topics_holding(text):
    """By the broker's files, in which deleted records stay until their whole segment goes."""
    folders = Path(os.environ["STROP_TEST_KAFKA_DATA"]).glob(f"{os.environ['STROP_TOPIC_PREFIX']}.*")
    values = [(folder.name, value) for folder in folders for value in segment_records(folder)]
    return {name.rpartition("-")[0].partition(".")[2] for name, value in values if text.encode() in value}


def test_an_erased_customer_leaves_the_brokers_disk_and_agents_keep_their_strategy(cluster, monkeypatch, tmp_path):
    worker = cluster.start_worker()
    cluster.ingest([*traffic.steering(["shop", "other"]), *traffic.runs(200, ["other"], seed=5), *runs(300, seed=3)])
    with open_store() as store:
        # So that a checkpoint holds some of the runs, and a foreign producer's wrong partition the others.
        cluster.output("erase", "--context", "customer=initech", "--yes")
        produce(store.settings, as_records(runs(600), partition=0) + as_records(runs(600), partition=1))
        store.learn()
        store.learn()
        followed = list(store.log.read_decisions({}, "shop"))
    before = standing()
    assert topics_holding(CUSTOMER) == {"events", "decisions", "checkpoints"}

    assert cluster.json(*ERASE)["gone_by"]
    wait_until(lambda: not any(map(topics_holding, PRIVATE)), seconds=30)
    expected = cluster.contents()
    assert standing() == before
    assert not any(text in f"{expected} {cluster.output('export')}" for text in PRIVATE)
    assert cluster.json("replay", "--verify")["sealed"] > 0
    with open_store() as store:
        # An agent that starts now, and one that was following, both reach the same last decision.
        for start in ({}, followed[-1][1]):
            seqs = [it.seq for page, _ in store.log.read_decisions(start, "shop") for it in page]
            assert seqs == [row["seq"] for row in expected["decisions"] if row["agent"] == "shop"]
    assert cluster.call("doctor").code == 0

    stop(worker)
    produce(Settings.from_environment(), as_records(runs(600)))
    cluster.output("rebuild")
    assert cluster.contents() == expected
    (export := tmp_path / "export.jsonl").write_text(cluster.output("export"))
    for name in ("STROP_TOPIC_PREFIX", "STROP_CLICKHOUSE"):
        monkeypatch.setenv(name, f"{os.environ[name]}_moved")
    cluster.start_worker()
    cluster.output("restore", export)
    assert cluster.contents() == expected


def test_retention_changes_no_later_decision_even_for_a_worker_that_has_lost_its_snapshot(cluster):
    events = traffic.fleet(1_200)
    with cluster.embedded():
        cluster.ingest(events)
        whole = cluster.contents()
    worker = cluster.start_worker()
    cluster.ingest(events[:108])
    with open_store() as store:
        horizon = datetime.now(UTC)
        cluster.ingest(events[108:400])
        assert prune(store, horizon).runs == 100
        assert sum(store.log.starts().values()) == 108
        assert store.query("SELECT sum(runs) AS n FROM pruned_runs") == [{"n": 100}]
    stop(worker)
    with open_store() as store, store.database() as database:
        database.execute("TRUNCATE TABLE snapshot_rows")
    cluster.start_worker()
    produce(Settings.from_environment(), as_records(events[8:108]))
    assert cluster.json("ingest", cluster.write(events[8:]))["new"] == len(events[400:])
    assert cluster.contents() == whole | {"runs": [it for it in whole["runs"] if int(it["run_id"][3:]) >= 100]}
    assert cluster.call("replay", "--verify").code == cluster.call("doctor").code == 0


def test_a_worker_that_freezes_in_an_insert_across_an_erasure_leaves_nothing_of_it(cluster, monkeypatch):
    cluster.output("ingest", "--operator", "--no-wait", cluster.write([*traffic.steering(["shop"]), *runs(300)]))
    insert = Database.insert

    def frozen_insert(database, table, rows):
        monkeypatch.setattr(Database, "insert", insert)
        cluster.start_worker()
        cluster.output(*ERASE)
        insert(database, table, rows)

    with open_store() as store, store.database() as database, ThreadPoolExecutor(1) as writer:
        log, app = store.log, SimpleNamespace(seeks={}, commits={}, settings=store.settings)
        log.pin_redaction()
        frozen, assigned = FetchHandler(log, database, app, writer), frozenset([log.partition_of("shop")])
        frozen.take(Fetch(log.partitions, assigned, {}))
        monkeypatch.setattr(Database, "insert", frozen_insert)
        for number, records, end in log.records(app.seeks, {it: log.ends()[it] for it in assigned}):
            frozen.take(Fetch(log.partitions, assigned, {number: OffsetSpan(0, end, records)}))
        frozen.checkpoint()
        assert Database.insert is insert
        stored = b"".join(database.fetch(f"SELECT * FROM {table}", "RowBinary") for table in table_names())
        assert [text for text in PRIVATE if text.encode() in stored] == []
        assert database.query("SELECT count() AS n FROM runs") == [{"n": 300}]
