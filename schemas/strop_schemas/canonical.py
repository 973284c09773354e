"""The bytes of an event that the running hash covers: the same whichever way it was spelled, sent or stored."""

import msgspec

from strop_schemas.events import Event
from strop_schemas.run import Run
from strop_schemas.score import Score

# MessagePack writes a time as an instant, so its zone's spelling does not matter. Mappings are sorted by key.
canonical_run = msgspec.msgpack.Encoder(order="deterministic").encode
from_canonical = msgspec.msgpack.Decoder(Run).decode


def canonical_event(event: Event) -> bytes:
    """Without the id, which depends on the file that the event came in."""
    fields = event.to_fields()
    fields.pop("event_id", None)
    return canonical_run(fields)


class _ScoreFields(msgspec.Struct, omit_defaults=True, gc=False):
    """In the order of their names."""

    agent: str = ""
    by: str | None = None
    name: str | None = None
    note: str | None = None
    run_id: str = ""
    score: float | None = None
    timestamp: str | None = None
    type: str = ""


def canonical_score(it: Score) -> bytes:
    """What `canonical_event` gives for its `RunScored`. Its time must be in UTC."""
    timestamp = it.timestamp.isoformat().replace("+00:00", "Z") if it.timestamp else None
    return canonical_run(_ScoreFields(it.agent, it.by, it.name, it.note, it.run_id, it.score, timestamp, it.type))
