"""The .avsc files, the pydantic models and the compact run agree, by an Avro implementation that Strop does not use."""

import io
import json
from datetime import UTC, datetime, timedelta

import avro.io
import avro.schema
import msgspec
import pytest
from avro.schemanormalization import Fingerprint, ToParsingCanonicalForm
from hypothesis import given, settings
from hypothesis import strategies as st

from strop_schemas import avro_codec
from strop_schemas.avro_codec import (
    DECISION_SCHEMA,
    EVENT_SCHEMA,
    HEADER_BYTES,
    RUN_SCHEMA,
    AvroSchema,
    Envelope,
    decode_decision,
    encode_decision,
)
from strop_schemas.avro_runs import DecodedRuns, decode_runs, encode_runs
from strop_schemas.canonical import canonical_run
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.json_codec import decode_lines, encode_lines, parse_fields
from strop_schemas.run import Assignment, Run
from strop_schemas.run_model import AssignmentModel, RunModel
from strop_streams import shares
from strop_streams.kafka.wire import decode_values
from tests.support.folding import Folding
from tests.support.run_fields import run_fields

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def write_avro(schema, fields):
    value = io.BytesIO()
    avro.io.DatumWriter(avro.schema.parse(schema.text)).write(fields, avro.io.BinaryEncoder(value))
    return schema.header + value.getvalue()


def read_avro(schema, value):
    return avro.io.DatumReader(avro.schema.parse(schema.text)).read(
        avro.io.BinaryDecoder(io.BytesIO(value[HEADER_BYTES:]))
    )


def as_avro_fields(run):
    fields = msgspec.structs.asdict(run)
    for name in ("other_slots", "failed_steps"):
        fields[name] = fields[name] and [msgspec.structs.asdict(it) for it in fields[name]]
    return fields | {"timestamp": run.timestamp and (run.timestamp - EPOCH) // timedelta(microseconds=1)}


def field_names(record):
    return tuple(field["name"] for field in record["fields"])


def test_every_form_has_the_same_fields():
    run = json.loads(RUN_SCHEMA.text)
    assignment = next(field for field in run["fields"] if field["name"] == "other_slots")["type"][1]["items"]
    assert field_names(run) == Run.__struct_fields__ == tuple(RunModel.model_fields)[1:]
    assert field_names(assignment) == Assignment.__struct_fields__ == tuple(AssignmentModel.model_fields)
    assert field_names(json.loads(DECISION_SCHEMA.text)) == tuple(Decision.model_fields)
    assert field_names(json.loads(EVENT_SCHEMA.text)) == tuple(Envelope.__dataclass_fields__)


@pytest.mark.parametrize("schema", [RUN_SCHEMA, EVENT_SCHEMA, DECISION_SCHEMA])
def test_the_header_is_the_specifications(schema):
    canonical = ToParsingCanonicalForm(avro.schema.parse(schema.text))
    assert schema.header == b"\xc3\x01" + Fingerprint(canonical, "CRC-64-AVRO")


@settings(max_examples=100)
@given(run_fields)
def test_a_run_is_the_same_by_every_way_in(fields):
    run = parse_fields(fields)
    ways = [
        RunModel.model_validate(fields).to_run(),
        *decode_lines(encode_lines([run])),
        *decode_runs(encode_runs([run])),
        *decode_runs([write_avro(RUN_SCHEMA, as_avro_fields(run))]),
    ]
    assert {canonical_run(way) for way in ways} == {canonical_run(run)}
    assert read_avro(RUN_SCHEMA, encode_runs([run])[0]) == as_avro_fields(run)
    assert avro_codec.encode_run(run) == encode_runs([run])[0]


def test_runs_of_both_versions_keep_their_order_and_a_cut_one_is_refused():
    runs = [Run("a", True, "old", tokens=3), Run("a", True, "new", trace_id="t"), Run("a", False, "older")]
    first, last = (as_avro_fields(run) for run in runs[::2])
    first, last = (write_avro(AvroSchema("run.v1.avsc"), dict(list(it.items())[:-4])) for it in (first, last))
    assert decode_runs([first, *encode_runs(runs[1:2]), last]) == runs
    assert table_of(decode_runs([first, last])) == table_of(runs[::2])
    assert isinstance(decode_runs([first[:-1]])[0], BadEvent)


def test_another_avro_reads_a_decision():
    (decision,) = Folding([{"type": "policy_set", "auto_apply": True}]).decisions
    value = encode_decision(decision)
    fields = read_avro(DECISION_SCHEMA, value)
    assert Decision(**fields | {"evidence": json.loads(fields["evidence"])}) == decode_decision(value) == decision


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"duration_ms": -1.0}, "duration_ms"),
        ({"cost_usd": float("inf")}, "cost_usd"),
        ({"agent": ""}, "agent is missing"),
        ({"score": 2.0}, "score"),
        ({"timestamp": 32_472_144_000 * 10**6}, "years 1900 to 2299"),
        ({"timestamp": 2**62}, "timestamp"),
        ({"timestamp": -(2**63)}, "timestamp"),
    ],
)
def test_a_bad_avro_run_spares_its_batch(wrong, cause):
    good = as_avro_fields(Run("a", True, "r"))
    first, bad, last = decode_runs([write_avro(RUN_SCHEMA, fields) for fields in (good, good | wrong, good)])
    assert first == last == Run("a", True, "r")
    assert isinstance(bad, BadEvent)
    assert cause in str(bad)


@settings(max_examples=400)
@given(run_fields, st.data())
def test_a_damaged_record_is_a_run_or_a_cause_and_never_a_crash(fields, data):
    (good,) = encode_runs([parse_fields(fields)])
    header = data.draw(st.sampled_from([RUN_SCHEMA.header, EVENT_SCHEMA.header, b"", b"{"]))
    start = data.draw(st.integers(HEADER_BYTES, len(good)))
    noise = data.draw(
        st.binary(max_size=12) | st.sampled_from([b"\xfe" + b"\xff" * 8 + b"\x01", b"\xff" * 4 + b"\x0f"])
    )
    damaged = header + good[HEADER_BYTES:start] + noise + good[start + data.draw(st.integers(0, 9)) :]
    first, middle, last = decode_values([good, damaged, good])
    assert first == last == parse_fields(fields)
    assert isinstance(middle, Run | BadEvent)


def table_of(*sources):
    return [row for runs in sources for row in shares.table_of(runs).runs.to_pylist()]


@settings(max_examples=60)
@given(st.lists(run_fields.map(parse_fields), min_size=2, max_size=5))
def test_decoded_columns_give_the_rows_that_their_runs_do(runs):
    decoded = decode_runs(encode_runs(runs))
    assert isinstance(decoded, DecodedRuns) == (not any(run.other_slots or run.failed_steps for run in runs))
    assert table_of(decoded[1:], runs, decoded) == table_of(runs[1:], runs, runs)


@pytest.mark.parametrize("field", ["error", "context", "repeated key", "failed_steps"])
def test_a_foreign_producers_secret_reaches_no_row(field):
    secret = "sk-" + "a1" * 12
    wrong = {"error": secret} if field == "error" else {"context": {"k1": secret, "k2": "harmless"}}
    if field == "failed_steps":
        wrong = {field: [{"tool": "search", "error": secret}]}
    value = write_avro(RUN_SCHEMA, as_avro_fields(Run("a", False, "r")) | wrong)
    if field == "repeated key":
        value = value.replace(b"k2", b"k1")
    (row,) = table_of(decode_runs([value]))
    assert row["run_id"] == "r"
    assert secret not in str(row)
