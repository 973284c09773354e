"""The hash that ties each decision to every event accepted before it."""

from hashlib import sha256

from msgspec import Struct

from strop_schemas.canonical import Canonical

EVENTS_A_LINK = 32


class RunningHash(Struct):
    """SHA-256 of the last link and the events since. Every EVENTS_A_LINK events, that becomes the next link.

    One call for many events costs a quarter of one for each, and hashlib's own running state cannot be saved.
    """

    # The last link, then the canonical bytes of so many events.
    text: bytes = b""
    events: int = 0

    def add(self, events: Canonical) -> None:
        (data, bounds), text = events, self.text
        start = bounds[0]
        for end in bounds[EVENTS_A_LINK - self.events :: EVENTS_A_LINK]:
            text, start = sha256(text + data[start:end]).digest(), end
        self.text, self.events = text + data[start : bounds[-1]], (self.events + len(bounds) - 1) % EVENTS_A_LINK

    def link(self) -> None:
        """Make the next link now, so that no event's text is held."""
        self.text, self.events = self.digest(), 0

    def digest(self, and_then: bytes = b"") -> bytes:
        """As it is, or as it would be after one more event."""
        return sha256(self.text + and_then).digest() if self.events or and_then else self.text
