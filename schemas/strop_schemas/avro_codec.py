"""Avro single-object encoding of one event or decision. `avro_runs` does whole batches of runs."""

import io
import json
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from importlib.resources import files
from typing import Any, cast

import fastavro
import msgspec
from fastavro.schema import fingerprint, to_parsing_canonical_form
from fastavro.types import Schema

from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.run import Run

MARKER = b"\xc3\x01"
HEADER_BYTES = 10


class AvroSchema:
    """One `.avsc` file. A released one never changes: a new version is a new file with a new fingerprint."""

    def __init__(self, file_name: str) -> None:
        self.text = (files("strop_schemas") / "avro" / file_name).read_text(encoding="utf-8")
        canonical = to_parsing_canonical_form(json.loads(self.text))
        self.header = MARKER + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))

    @cached_property
    def _parsed(self) -> Schema:
        return fastavro.parse_schema(json.loads(self.text))

    def encode(self, fields: dict[str, Any]) -> bytes:
        value = io.BytesIO()
        value.write(self.header)
        fastavro.schemaless_writer(value, self._parsed, fields)
        return value.getvalue()

    def decode(self, value: bytes) -> dict[str, Any]:
        if not value.startswith(self.header):
            raise BadEvent(f"unknown Avro schema {value[len(MARKER) : HEADER_BYTES].hex()}; is it from a newer Strop?")
        try:
            return cast(dict[str, Any], fastavro.schemaless_reader(io.BytesIO(value[HEADER_BYTES:]), self._parsed))
        except (EOFError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise BadEvent(f"not a valid Avro record: {error}") from None


RUN_SCHEMA = AvroSchema("run.v2.avsc")
# Every version that is read, by header. Each only adds optional fields after those of the one before.
RUN_SCHEMAS = {schema.header: schema for schema in (AvroSchema("run.v1.avsc"), RUN_SCHEMA)}
EVENT_SCHEMA = AvroSchema("event.v1.avsc")
DECISION_SCHEMA = AvroSchema("decision.v1.avsc")


@dataclass(frozen=True)
class Envelope:
    """An event as JSON text, so that a signature covers exact bytes and a new type of event needs no new schema."""

    body: str
    public_key: str | None = None
    stamp: int | None = None
    signature: bytes | None = None


def encode_run(run: Run) -> bytes:
    return RUN_SCHEMA.encode(msgspec.to_builtins(run, builtin_types=[datetime]))


def encode_envelope(envelope: Envelope) -> bytes:
    return EVENT_SCHEMA.encode(asdict(envelope))


def decode_envelope(value: bytes) -> Envelope:
    return Envelope(**EVENT_SCHEMA.decode(value))


def encode_decision(decision: Decision) -> bytes:
    return DECISION_SCHEMA.encode(vars(decision) | {"evidence": msgspec.json.encode(decision.evidence).decode()})


def decode_decision(value: bytes) -> Decision:
    """Raises BadEvent if the value is no decision."""
    fields = DECISION_SCHEMA.decode(value)
    try:
        return Decision(**fields | {"evidence": msgspec.json.decode(fields["evidence"])})
    except (ValueError, RecursionError):
        raise BadEvent("the decision's evidence is not a JSON object") from None
