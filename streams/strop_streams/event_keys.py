"""What makes two events the same, as 64 bits: enough for `ingest` to know a whole store's ids."""

from array import array
from collections.abc import Iterable

from xxhash import xxh3_64_intdigest

from strop_schemas.events import AnyEvent
from strop_schemas.run import Run


def event_keys(events: Iterable[AnyEvent]) -> "array[int]":
    """The tables compute the same hashes, as `run_key` and `event_key`."""
    identities = [
        f"{event.agent}\0{event.run_id}" if type(event) is Run else f"{event.agent}\0{event.type}\0{event.event_id}"  # type: ignore[union-attr]
        for event in events
    ]
    return array("Q", map(xxh3_64_intdigest, map(str.encode, identities)))
