"""The hash that ties each decision to every event accepted before it."""

from collections.abc import Sequence
from hashlib import sha256

from msgspec import Struct, field

EVENTS_A_LINK = 32


class RunningHash(Struct):
    """SHA-256 of the last link and the events since. Every EVENTS_A_LINK events, that becomes the next link.

    One call for many events costs a quarter of one for each, and hashlib's own running state cannot be saved.
    """

    parts: list[bytes] = field(default_factory=lambda: [b""])

    def add(self, events: Sequence[bytes]) -> None:
        """Each in its canonical bytes."""
        parts = self.parts
        parts += events
        link, start = parts[0], 1
        while start + EVENTS_A_LINK <= len(parts):
            link = sha256(link + b"".join(parts[start : (start := start + EVENTS_A_LINK)])).digest()
        parts[:start] = [link]

    def digest(self, and_then: bytes = b"") -> bytes:
        """As it is, or as it would be after one more event."""
        if len(self.parts) == 1 and not and_then:
            return self.parts[0]
        return sha256(b"".join((*self.parts, and_then))).digest()
