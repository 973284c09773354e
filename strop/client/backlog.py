"""Packed events that are not yet delivered: the older ones in the spool, the newer ones in memory."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, islice, takewhile

from strop.client.delivery import Delivery
from strop.client.spool import Spool

logger = logging.getLogger("strop.client")

BATCH_BYTES = 2**19
MEMORY_BYTES = 16 * 2**20
_SECONDS_BETWEEN_LOSS_WARNINGS = 60
_TURN_SECONDS = 0.05


@dataclass(eq=False)
class _Held:
    lines: bytes
    since: float
    spool_id: int | None = None


class Backlog:
    """One thread adds and another sends. When all is full the newest events are dropped, and counted."""

    def __init__(self, spool: Spool, delivery: Delivery) -> None:
        self._spool, self._delivery = spool, delivery
        self._lock = threading.Lock()
        self._held: deque[_Held] = deque()
        self._held_bytes = 0
        self._spool_error: str | None = None
        self._next_warning = 0.0

    def add(self, lines: bytes) -> None:
        if self._held_bytes + len(lines) > MEMORY_BYTES:
            self.spill()
        if self._held_bytes + len(lines) > MEMORY_BYTES:
            self.count_loss(lines.count(b"\n"))
            return
        with self._lock:
            self._held.append(_Held(lines, time.monotonic()))
            self._held_bytes += len(lines)

    def held_since(self) -> float | None:
        """When the oldest batch in memory was added, by `time.monotonic`."""
        with self._lock:
            return self._held[0].since if self._held else None

    def spill(self) -> None:
        """Move what is in memory to the spool, as far as that has room. A batch that is being sent goes too."""
        with self._lock:
            while batches := self._first_held():
                try:
                    ids = self._spool.add([it.lines for it in batches])
                except OSError as error:
                    self._note(error)
                    return
                for batch, spool_id in zip(batches, ids, strict=True):
                    batch.spool_id = spool_id
                    self._delivery.spooled += batch.lines.count(b"\n")
                    self._drop_first()

    def send_oldest(self, send: Callable[[bytes], None]) -> bool:
        """Send one batch. False if nothing waits. If `send` raises, the events stay."""
        with self._lock:
            is_spooled, batches = bool(self._spooled(0)), self._first_held()
        if is_spooled:
            self._send_spooled(send)
        elif batches:
            send(b"".join(it.lines for it in batches))
            with self._lock:
                for batch in batches:
                    if self._held and self._held[0] is batch:
                        self._drop_first()
            if spooled_meanwhile := [it.spool_id for it in batches if it.spool_id]:
                self._spool.remove(spooled_meanwhile)
        return is_spooled or bool(batches)

    def has_sent_all_before(self, moment: float) -> bool:
        with self._lock:
            return not (self._held and self._held[0].since <= moment) and not self._spooled(0)

    def abandon(self) -> None:
        """Count as lost what is still in memory, since nothing will send it now."""
        with self._lock:
            count = sum(it.lines.count(b"\n") for it in self._held)
            self._held.clear()
            self._held_bytes = 0
        self._next_warning = 0
        if count or self._delivery.lost:
            self.count_loss(count)

    def count_loss(self, count: int) -> None:
        self._delivery.lost += count
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _SECONDS_BETWEEN_LOSS_WARNINGS
            cause = self._spool_error or "they were recorded faster than they could be packed"
            logger.error("%d events are lost so far: %s", self._delivery.lost, cause)

    def _send_spooled(self, send: Callable[[bytes], None]) -> None:
        with self._spool.turn() as is_ours:
            if not is_ours:
                time.sleep(_TURN_SECONDS)
            elif batches := self._spooled(BATCH_BYTES):
                send(b"".join(batches.values()))
                self._spool.remove(list(batches))

    def _spooled(self, most_bytes: int) -> dict[int, bytes]:
        try:
            return self._spool.oldest(most_bytes)
        except OSError as error:
            # A spool that cannot be read must not hold up new events.
            self._note(error)
            return {}

    def _note(self, error: OSError) -> None:
        if self._spool_error != str(error):
            self._spool_error = str(error)
            logger.warning("cannot use the spool, so events wait in memory: %s", error)

    def _first_held(self) -> list[_Held]:
        sizes = accumulate(len(it.lines) for it in self._held)
        fitting = sum(1 for _ in takewhile(lambda size: size <= BATCH_BYTES, sizes))
        return list(islice(self._held, max(1, fitting)))

    def _drop_first(self) -> None:
        self._held_bytes -= len(self._held.popleft().lines)
