import json

from strop_schemas.avro_codec import RUN_SCHEMA, encode_envelope
from strop_streams.kafka.signing import Signer
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.support import traffic
from tests.support.cluster import as_records, produce, wait_until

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
