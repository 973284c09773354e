import json
import os

import pytest

from strop_schemas.avro_codec import RUN_SCHEMA, encode_envelope
from strop_schemas.errors import StropError
from strop_schemas.json_codec import parse_fields
from strop_schemas.redaction import as_logged
from strop_streams.kafka.signing import Signer
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.support import traffic
from tests.support.cluster import as_records, produce, set_on_topic, wait_until

AGENTS = [f"agent-{number}" for number in range(6)]


def settle(cluster, runs):
    wait_until(lambda: cluster.sql("SELECT count() AS n FROM runs") == [{"n": runs}])
    with open_store() as store:
        store.learn()


def test_two_workers_give_the_embedded_stores_rows_and_decisions(cluster):
    steering, runs = list(traffic.steering(AGENTS)), list(traffic.runs(6_000, AGENTS))
    with cluster.embedded():
        cluster.ingest(steering + runs)
        expected = cluster.contents()
    first, second = cluster.start_worker(), cluster.start_worker()
    cluster.ingest(steering + runs[:2_000])
    wait_until(lambda: cluster.worker_log.read_text().count("holding 2 of 4 partitions") == 2)
    produce(Settings.from_environment(), as_records(runs[2_000:4_000]))
    settle(cluster, 4_000)
    first.terminate()
    assert first.wait() == 0
    # As a producer with another partitioner would.
    produce(Settings.from_environment(), as_records(runs[4_000:], partition=0))
    settle(cluster, 6_000)

    assert second.poll() is None
    assert cluster.contents() == expected
    assert "strategy_applied" in {decision["kind"] for decision in expected["decisions"]}
    assert cluster.call("replay", "--verify").code == 0


def test_bad_records_are_rejected_with_a_cause_and_the_rest_is_learned(cluster):
    cluster.start_worker()
    cluster.ingest([{"success": True}])
    settings = Settings.from_environment()
    policy = json.dumps({"type": "policy_set", "agent": "a", "auto_apply": True})
    signed = encode_envelope(Signer(settings.operator_key, settings.events_topic).sign(policy))
    bad = {
        b"\xff\xfe garbage": "not valid JSON",
        None: "empty",
        RUN_SCHEMA.header + b"\x7f": "not a valid Avro run",
        b"\xc3\x01" + bytes(12): "unknown Avro schema",
        policy.encode(): "not signed",
        encode_envelope(Signer("07" * 32, settings.events_topic).sign(policy)): "not an operator's",
        signed.replace(b"true", b"   0"): "altered",
        signed: "replayed",
    }
    leak = {"agent": "a", "success": False, "error": "401 for api_key=abcd1234efgh5678"}
    produce(settings, [(b"a", value, None) for value in [signed, *bad, json.dumps(leak).encode()]])
    settle(cluster, 2)

    causes = [row["cause"] for row in cluster.sql("SELECT cause FROM rejected_events ORDER BY log_offset")]
    assert [word in cause for word, cause in zip(bad.values(), causes, strict=True)] == [True] * len(bad)
    assert cluster.sql("SELECT kind FROM decisions") == [{"kind": "policy_changed"}]
    assert cluster.sql("SELECT error FROM runs WHERE NOT success") == [{"error": "401 for api_key=[redacted]"}]
    export = cluster.output("export")
    assert "abcd1234" not in export
    with cluster.embedded():
        (cluster.folder / "export.jsonl").write_text(export)
        cluster.call("ingest", "--operator", cluster.folder / "export.jsonl")
        assert [row["cause"] for row in cluster.sql("SELECT cause FROM rejected_events ORDER BY log_offset")] == causes


def test_ingest_skips_events_that_no_worker_has_seen_yet(cluster):
    path = cluster.write(traffic.fleet(50))
    for _ in range(2):
        cluster.output("ingest", "--operator", "--no-wait", path)
    with open_store() as store:
        assert sum(store.log.ends().values()) == 58


def test_one_refused_batch_does_not_block_its_partition(cluster):
    small, large = (parse_fields({"agent": "a", "success": False, "error": it}) for it in ("x", os.urandom(900).hex()))
    with open_store() as store:
        store.log.append([small])
        set_on_topic(store.settings, store.settings.events_topic, "max.message.bytes", "500")
        with pytest.raises(StropError, match="MessageSizeTooLarge"):
            store.log.append([large])
        assert sum(store.log.append([small]).values()) == 2


def test_a_worker_keeps_up_with_more_than_a_hundred_active_partitions(cluster, monkeypatch):
    monkeypatch.setenv("STROP_PARTITIONS", "110")
    path = cluster.write({"agent": f"agent-{number}", "success": True} for number in range(600))
    cluster.output("ingest", "--no-wait", path)
    cluster.start_worker()
    settle(cluster, 600)
    assert cluster.sql("SELECT uniqExact(log_partition) > 100 AS many FROM runs") == [{"many": 1}]


def test_records_that_an_older_release_decided_on_keep_their_redaction(cluster):
    old, new = ({"agent": "a", "run_id": it, "success": False, "error": f"No user {it}@example.com"} for it in "on")
    with cluster.embedded():
        cluster.ingest([{"type": "policy_set", "agent": "a", "min_sample": 9}])
        with open_store() as store:
            decisions = [it for page, _ in store.log.read_decisions({}) for it in page]
    with open_store() as store:
        store.log.append_decisions(decisions)
        produce(store.settings, as_records([old]))
        store.log.pin_redaction()
        produce(store.settings, as_records([new]))
        # As a restore does.
        with as_logged():
            store.log.append([parse_fields(old | {"run_id": "restored"})])
        errors = [run.error for batch in store.log.read({}, store.log.ends()) for run in batch.events]
    assert ["@example.com" in error for error in errors] == [True, False, True]


def test_doctor_fails_a_topic_that_a_power_cut_would_shorten(cluster):
    def replicas():
        return next(it for it in json.loads(cluster.call("doctor", "--json").out) if it["name"] == "replicas")

    assert replicas() == {"name": "replicas", "passed": True, "finding": "1 replica, flushed to disk at each write"}
    settings = Settings.from_environment()
    set_on_topic(settings, settings.events_topic, "flush.messages", "1000")
    assert "a power cut would lose them" in replicas()["finding"]
