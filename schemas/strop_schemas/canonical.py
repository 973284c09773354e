"""The bytes of an event that the running hash covers: the same whichever way it was spelled, sent or stored."""

import msgspec

from strop_schemas.events import Event
from strop_schemas.run import Run

# MessagePack writes a time as an instant, so its zone's spelling does not matter. Mappings are sorted by key.
canonical_run = msgspec.msgpack.Encoder(order="deterministic").encode
from_canonical = msgspec.msgpack.Decoder(Run).decode


def canonical_event(event: Event) -> bytes:
    """Without the id, which depends on the file that the event came in."""
    fields = event.to_fields()
    fields.pop("event_id", None)
    return canonical_run(fields)
