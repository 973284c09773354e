"""The values on the events topic: Avro in single-object encoding, or one JSON object."""

from collections.abc import Sequence
from contextvars import Context
from copy import deepcopy
from functools import lru_cache
from typing import NamedTuple

from aiokafka.partitioner import murmur2

from strop_schemas import limits
from strop_schemas.avro_codec import MARKER, RUN_SCHEMAS, Envelope, decode_envelope, encode_envelope, encode_run
from strop_schemas.errors import BadEvent, StropError
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import encode_event, parse_clean_runs, parse_json
from strop_schemas.redaction import as_logged, is_as_logged, redact_runs
from strop_schemas.run import Run
from strop_streams.kafka.keyring import KeyChange, parse_key_change
from strop_streams.kafka.signing import Signer


class Enveloped(NamedTuple):
    event: AnyEvent | KeyChange
    envelope: Envelope


Decoded = AnyEvent | Enveloped | BadEvent


@lru_cache(maxsize=2**17)
def home_partition(agent: str, partitions: int) -> int:
    """The only partition that folds the agent: the one that Java's default partitioner picks for its name."""
    return int(murmur2(agent.encode()) & 0x7FFFFFFF) % partitions


def encode_values(events: Sequence[AnyEvent], signer: Signer | None, with_arrow: bool = True) -> list[bytes]:
    """The bytes are the same without Arrow, which is faster but costs an agent memory and hangs after a fork."""
    if is_as_logged():
        return [
            _encode_as_logged(event, value)
            for event, value in zip(events, _encode(events, signer, with_arrow), strict=True)
        ]
    return _encode(events, signer, with_arrow)


def _encode_as_logged(event: AnyEvent, value: bytes) -> bytes:
    """Readers redact a plain run by today's rules. An old one that those would change keeps its hash in an envelope."""
    if not isinstance(event, Run):
        return value
    redacted = deepcopy(event)
    Context().run(redact_runs, [redacted])
    return value if redacted == event else encode_envelope(Envelope(encode_event(event).decode()))


def _encode(events: Sequence[AnyEvent], signer: Signer | None, with_arrow: bool) -> list[bytes]:
    plain_runs = [event for event in events if isinstance(event, Run)]
    if with_arrow:
        from strop_schemas.avro_runs import encode_runs
    runs = iter(encode_runs(plain_runs) if with_arrow else map(encode_run, plain_runs))
    values = []
    for event in events:
        if isinstance(event, Run):
            values.append(next(runs))
        elif not event.operator_only:
            values.append(encode_envelope(Envelope(encode_event(event).decode())))
        elif signer:
            values.append(encode_envelope(signer.sign(encode_event(event).decode())))
        else:
            raise StropError(f"{event.type} must be signed on Kafka: set STROP_OPERATOR_KEY")
    return values


def decode_values(values: Sequence[bytes | None]) -> Sequence[Decoded]:
    from strop_schemas.avro_runs import decode_runs

    header, most = tuple(RUN_SCHEMAS), limits.RECORD_BYTES
    fitting = [value if value and len(value) <= most else b"" for value in values]
    avro = [value for value in fitting if value.startswith(header)]
    avro_runs = decode_runs(avro) if avro else ()
    if len(avro) == len(values):
        return avro_runs
    next_avro = iter(avro_runs).__next__
    next_json = iter(parse_clean_runs([value for value in fitting if value.startswith(b"{")])).__next__
    return [
        next_avro() if fit.startswith(header) else (next_json() if fit.startswith(b"{") else None) or _decode_other(it)
        for it, fit in zip(values, fitting, strict=True)
    ]


def _decode_other(value: bytes | None) -> Decoded:
    if not value:
        return BadEvent("the record is empty")
    if len(value) > limits.RECORD_BYTES:
        return BadEvent(f"the record is larger than {limits.RECORD_BYTES:,} bytes")
    try:
        if not value.startswith(MARKER):
            return parse_json(value)
        envelope = decode_envelope(value)
        # Strop's own producers write these, and have redacted them by the rules of their release.
        with as_logged():
            return Enveloped(parse_key_change(envelope.body) or parse_json(envelope.body.encode()), envelope)
    except BadEvent as error:
        return error
