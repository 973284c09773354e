"""The operators' keys. Changes are signed records in every partition, so the log alone says who could steer, when."""

from typing import Annotated, Literal, Self

import msgspec

from strop_schemas.avro_codec import Envelope
from strop_schemas.errors import BadEvent
from strop_schemas.run import Name
from strop_streams.kafka.signing import is_authentic

FIRST_KEY_NAME = "first"


class KeyChange(msgspec.Struct, forbid_unknown_fields=True):
    type: Literal["key_added", "key_retired"]
    public_key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    name: Name | None = None


class Key(msgspec.Struct):
    name: str
    # Stamps: microseconds since 1970.
    added: int | None = None
    retired: int | None = None


def parse_key_change(body: str) -> KeyChange | None:
    try:
        return msgspec.json.decode(body, type=KeyChange)
    except (ValueError, RecursionError):
        return None


class Keyring(msgspec.Struct):
    """A change holds from its own record on. So a retired key gains nothing by signing with an old stamp."""

    keys: dict[str, Key]
    # The last accepted stamp, by key and agent.
    stamps: dict[str, int] = {}

    @classmethod
    def starting_with(cls, first_key: str | None) -> Self:
        return cls({first_key: Key(FIRST_KEY_NAME)} if first_key else {})

    def verify(self, event_type: str, agent: str, envelope: Envelope | None, topic: str) -> None:
        """Raises BadEvent unless a current operator signed this, and later than their last event for the agent."""
        if not envelope or not envelope.signature or not envelope.public_key or envelope.stamp is None:
            raise BadEvent(f"{event_type} is for operators, and this one is not signed")
        if not (key := self.keys.get(envelope.public_key)):
            raise BadEvent(f"{event_type} is signed with a key that is not an operator's")
        if key.retired:
            raise BadEvent(f"{event_type} is signed with the retired key {key.name!r}")
        if not is_authentic(envelope, topic):
            raise BadEvent(f"the signature does not match this {event_type}: it was altered")
        signer = f"{envelope.public_key[:16]} {agent}"
        if envelope.stamp <= self.stamps.get(signer, 0):
            raise BadEvent(f"this {event_type} is no newer than the key's last event for the agent: it was replayed")
        self.stamps[signer] = envelope.stamp

    def change(self, change: KeyChange, envelope: Envelope | None, topic: str) -> None:
        """Making a change twice is harmless, so one that reached only some partitions can be sent again."""
        self.verify(change.type, "", envelope, topic)
        assert envelope
        key = self.keys.get(change.public_key)
        if change.type == "key_added":
            if key and key.retired:
                raise BadEvent("a retired key cannot be added again")
            self.keys[change.public_key] = key or Key(change.name or change.public_key[:8], added=envelope.stamp)
        elif not key:
            raise BadEvent("that is not an operator's key")
        elif change.public_key == envelope.public_key:
            raise BadEvent("a key cannot retire itself: add another, and sign with that")
        else:
            key.retired = key.retired or envelope.stamp
