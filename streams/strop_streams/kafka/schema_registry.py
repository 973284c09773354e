"""Reads records in Confluent Schema Registry framing.

A worker writes each back to the log as a plain run, the way it forwards a record from the wrong partition. So only that
first reading needs the registry.
"""

import io
import json
import uuid
from typing import Any
from urllib.parse import quote

import fastavro
import httpx
import msgspec
from fastavro.schema import SchemaParseException, UnknownType

from strop_schemas.errors import BadEvent, Unreachable
from strop_schemas.events import Event
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import parse_json
from strop_streams.kafka.admission import ORIGIN_HEADER, SCHEMA_ID_BYTES, Framed
from strop_streams.kafka.transport import Outgoing
from strop_streams.kafka.wire import encode_values, home_partition
from strop_streams.settings import Settings

_MOST_REFERENCES = 100


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] | None = None


class SchemaRegistry:
    """Not for use by two threads at once."""

    def __init__(self, settings: Settings) -> None:
        self._topic = settings.events_topic
        self._url = (settings.schema_registry or "").rstrip("/")
        user, password = settings.schema_registry_user, settings.schema_registry_password
        self._auth = (user, password or "") if user else None
        # None stands for a JSON Schema, whose records need no schema to be read.
        self._parsed: dict[bytes, Any] = {}

    def unframed(self, record: Framed, partitions: int) -> Outgoing:
        """The event or its rejection, for its home. Raises Unreachable if the registry cannot be asked now."""
        raw = record.schema_id + record.payload
        try:
            event = parse_json(raw := self._to_json(record.schema_id, record.payload))
            if isinstance(event, Event) and event.operator_only:
                raise BadEvent(f"{event.type} is for operators, and this one is not signed")
        except BadEvent as error:
            event = Rejection.of(raw, error, f"{self._topic} {record.origin}", f"kafka-{record.origin}")
        (value,) = encode_values([event], None, with_arrow=False)
        headers = [(ORIGIN_HEADER, record.origin.encode())]
        return Outgoing(home_partition(event.agent, partitions), event.agent, value, headers)

    def _to_json(self, schema_id: bytes, value: bytes) -> bytes:
        if len(schema_id) != SCHEMA_ID_BYTES.get(schema_id[0]):
            raise BadEvent("the record's schema id is not in Confluent's framing")
        if not self._url:
            if value.startswith(b"{"):
                return value
            raise BadEvent("the record seems to be in Confluent's framing, and workers have no STROP_SCHEMA_REGISTRY")
        if schema_id not in self._parsed:
            self._parsed[schema_id] = self._look_up(schema_id)
        if (schema := self._parsed[schema_id]) is None:
            return value
        stream = io.BytesIO(value)
        try:
            fields: Any = fastavro.schemaless_reader(stream, schema, None)
            if stream.read(1):
                raise ValueError("bytes are left over")
            # An optional Avro field is null where JSON would leave it out.
            given = {name: it for name, it in fields.items() if it is not None}
            return msgspec.json.Encoder(decimal_format="number").encode(given)
        except Exception as error:  # fastavro raises whatever the wrong bytes lead to
            raise BadEvent(f"the record does not fit its schema in the registry: {error}") from None

    def _look_up(self, schema_id: bytes) -> Any:
        number = schema_id[1:]
        found = self._get(
            f"schemas/guids/{uuid.UUID(bytes=number)}" if schema_id[0] else f"schemas/ids/{int.from_bytes(number)}"
        )
        if found.schema_type == "JSON":
            return None
        if found.schema_type != "AVRO":
            raise BadEvent(f"the record's schema is {found.schema_type}: Strop reads Avro and JSON Schema")
        try:
            return self._parse(found, {}, set())
        except (SchemaParseException, UnknownType, ValueError) as error:
            raise BadEvent(f"the record's schema in the registry is not valid Avro: {error}") from None

    def _parse(self, found: _Schema, named: dict[str, Any], seen: set[str]) -> Any:
        for reference in found.references or ():
            path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
            if path not in seen and len(seen) < _MOST_REFERENCES:
                seen.add(path)
                self._parse(self._get(path), named, seen)
        return fastavro.parse_schema(json.loads(found.schema), named_schemas=named)

    def _get(self, path: str) -> _Schema:
        try:
            reply = httpx.get(f"{self._url}/{path}", auth=self._auth)
            # Any stray bytes can name a schema, so a refusal of that one schema must not stop the worker.
            if reply.status_code in (400, 403, 404, 422):
                raise BadEvent(f"the schema registry answered {reply.status_code} for {path}")
            if not reply.is_success:
                raise Unreachable(f"the schema registry answers {reply.status_code}")
            return msgspec.json.decode(reply.content, type=_Schema)
        except (httpx.HTTPError, httpx.InvalidURL, msgspec.DecodeError) as error:
            raise Unreachable(f"the schema registry does not answer: {error}") from None
