"""Ed25519 signatures on operator events. Verifying needs no secret."""

import threading
import time

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from strop_schemas.avro_codec import Envelope
from strop_schemas.errors import StropError


def _message(topic: str, stamp: int, body: str) -> bytes:
    """The body names the agent. The topic keeps an event signed for one store from being replayed in another."""
    return msgspec.json.encode([topic, stamp, body])


def create_key() -> tuple[str, str]:
    """A new private key and its public key, in hexadecimal."""
    key = Ed25519PrivateKey.generate()
    return key.private_bytes_raw().hex(), key.public_key().public_bytes_raw().hex()


class Signer:
    def __init__(self, private_key: str, topic: str) -> None:
        try:
            self._key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(private_key))
        except ValueError:
            raise StropError("STROP_OPERATOR_KEY must be 64 hexadecimal digits: see `strop keys create`") from None
        self.public_key = self._key.public_key().public_bytes_raw().hex()
        self._topic = topic
        self._stamp = 0
        self._lock = threading.Lock()

    def sign(self, body: str) -> Envelope:
        with self._lock:
            self._stamp = stamp = max(self._stamp + 1, time.time_ns() // 1_000)
        return Envelope(body, self.public_key, stamp, self._key.sign(_message(self._topic, stamp, body)))


def is_authentic(envelope: Envelope, topic: str) -> bool:
    """Whether the key that the envelope names signed it. Whether that key is trusted is for the caller to say."""
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(envelope.public_key or ""))
        key.verify(envelope.signature or b"", _message(topic, envelope.stamp or 0, envelope.body))
    except (InvalidSignature, ValueError):
        return False
    return True
