"""Runs as plain JSON through confluent-kafka, in one transaction. It needs nothing from Strop."""

import json
import os
import uuid

from confluent_kafka import Producer

TOPIC = os.environ.get("STROP_TOPIC_PREFIX", "strop") + ".events"

producer = Producer(
    {
        "bootstrap.servers": os.environ["STROP_KAFKA"],
        "transactional.id": "billing-reporter",
        "compression.type": "zstd",
        # Any partitioner works. This one spares the workers from forwarding the runs.
        "partitioner": "murmur2_random",
    }
)
producer.init_transactions(60)
producer.begin_transaction()
for number in range(10):
    run = {"run_id": uuid.uuid4().hex, "agent": "billing", "task": f"invoice-{number}", "success": number != 3}
    producer.produce(TOPIC, json.dumps(run), key=run["agent"])
producer.commit_transaction(60)
