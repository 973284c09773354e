"""Confluent's own serializers on the real broker. The registry is a small stand-in, reached over HTTP."""

import json
import uuid
from datetime import UTC, datetime

from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from strop_streams.settings import Settings
from tests.support.cluster import answering, wait_until

AVRO = {
    "type": "record",
    "name": "TeamRun",
    "fields": [
        {"name": "agent", "type": "string"},
        {"name": "success", "type": "boolean"},
        {"name": "task", "type": ["null", "string"], "default": None},
        {"name": "error", "type": ["null", "string"], "default": None},
        {"name": "timestamp", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "context", "type": {"type": "map", "values": "string"}},
        {"name": "theirs", "type": "double", "default": 1.5},
    ],
}
TIME = datetime(2026, 5, 1, 10, tzinfo=UTC)


class Registry:
    def __init__(self):
        self.schemas, self.is_up = [], True

    def __call__(self, request):
        if not self.is_up:
            return 503, {}
        path = request.path.partition("?")[0]
        if request.command == "POST" and path.endswith("/versions"):
            number = len(self.schemas) + 1
            self.schemas.append(json.loads(request.body) | {"id": number, "guid": str(uuid.UUID(int=number))})
            return 200, self.schemas[-1]
        for schema in self.schemas:
            if path in (f"/schemas/ids/{schema['id']}", f"/schemas/guids/{schema['guid']}"):
                return 200, schema
        return 404, {"error_code": 40403, "message": "Schema not found"}


def test_framed_records_are_learned_and_replay_needs_no_registry(cluster, monkeypatch):
    settings, registry = Settings.from_environment(), Registry()
    cluster.output("ingest", "--no-wait", cluster.write([{"agent": "plain", "success": True}]))
    producer = Producer({"bootstrap.servers": settings.kafka})

    def send(serializer, fields):
        context = SerializationContext(settings.events_topic, MessageField.VALUE, headers=[])
        producer.produce(settings.events_topic, serializer(fields, context), fields["agent"], headers=context.headers)

    with answering(registry) as url:
        client, schema = SchemaRegistryClient({"url": url}), json.dumps(AVRO)
        by_id = AvroSerializer(client, schema)
        by_header = AvroSerializer(client, schema, conf={"schema.id.serializer": header_schema_id_serializer})
        as_json = JSONSerializer(json.dumps({"title": "Run", "type": "object"}), client)
        run = {"success": False, "error": "No mailbox ann@example.com", "timestamp": TIME, "context": {"tier": "pro"}}
        for _ in range(10):
            send(by_id, run | {"agent": "by-id"})
            send(by_header, run | {"agent": "by-header"})
            send(as_json, run | {"agent": "json", "timestamp": TIME.isoformat()})
        send(as_json, {"agent": "json", "type": "policy_set", "auto_apply": True})
        for garbage in (b"\0\0\0\0\x63unknown id", b"\0\0\0\0\x01\xff"):
            producer.produce(settings.events_topic, garbage)
        assert producer.flush(60) == 0

        registry.is_up = False
        monkeypatch.setenv("STROP_SCHEMA_REGISTRY", url)
        cluster.start_worker()
        wait_until(lambda: "registry answers 503; waiting" in cluster.worker_log.read_text())
        registry.is_up = True
        wait_until(lambda: len(cluster.sql("SELECT 1 FROM runs UNION ALL SELECT 1 FROM rejected_events")) == 34)
    monkeypatch.delenv("STROP_SCHEMA_REGISTRY")

    rows = cluster.sql("SELECT DISTINCT agent, error, timestamp, context FROM runs WHERE NOT success ORDER BY agent")
    assert [row.pop("agent") for row in rows] == ["by-header", "by-id", "json"]
    assert rows == [rows[0]] * 3
    assert (rows[0]["timestamp"][:19], rows[0]["context"]) == ("2026-05-01T10:00:00", {"tier": "pro"})
    assert "ann@" not in rows[0]["error"]
    causes = " ".join(row["cause"] for row in cluster.sql("SELECT cause FROM rejected_events"))
    assert all(words in causes for words in ("404 for schemas/ids/99", "does not fit its schema", "not signed"))
    assert cluster.json("replay", "--verify")["decisions"] >= 3
