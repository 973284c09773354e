"""Runs as Avro through avro-python3 and aiokafka. From Strop it needs only the schema file."""

import asyncio
import io
import os
import uuid
from pathlib import Path

import avro.io
import avro.schema
from aiokafka import AIOKafkaProducer
from avro.schemanormalization import Fingerprint, ToParsingCanonicalForm

TOPIC = os.environ.get("STROP_TOPIC_PREFIX", "strop") + ".events"
SCHEMA = avro.schema.parse((Path(__file__).parents[2] / "schemas/strop_schemas/avro/run.v2.avsc").read_text())
# Avro's single-object encoding: a marker, the schema's fingerprint, and then the record.
HEADER = b"\xc3\x01" + Fingerprint(ToParsingCanonicalForm(SCHEMA), "CRC-64-AVRO")


def encode(run: dict[str, object]) -> bytes:
    record = io.BytesIO()
    avro.io.DatumWriter(SCHEMA).write(run, avro.io.BinaryEncoder(record))
    return HEADER + record.getvalue()


async def main() -> None:
    async with AIOKafkaProducer(bootstrap_servers=os.environ["STROP_KAFKA"], enable_idempotence=True) as producer:
        for number in range(10):
            run = {
                "agent": "research",
                "run_id": uuid.uuid4().hex,
                "task": f"question-{number}",
                "success": number != 3,
                "duration_ms": 1200.0,
                "context": {"tier": "pro"},
            }
            await producer.send_and_wait(TOPIC, encode(run), key=b"research")


asyncio.run(main())
