"""One record at a time, as a peer's deserializer is called. fastavro is what Quix Streams itself reads Avro with."""

import io
import json
from typing import Any

import fastavro

from strop_schemas.avro_codec import HEADER_BYTES, RUN_SCHEMA

_RUN = fastavro.parse_schema(json.loads(RUN_SCHEMA.text))


def run_fields(value: bytes) -> Any:
    """None unless the value is a run."""
    if value.startswith(RUN_SCHEMA.header):
        return fastavro.schemaless_reader(io.BytesIO(value[HEADER_BYTES:]), _RUN)
    return None
