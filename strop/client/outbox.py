"""The way from an agent's thread to the sender. The agent pays for one `put` on a queue, and takes no lock."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from strop.client.backlog import BATCH_BYTES, Backlog
from strop.client.delivery import Delivery
from strop.client.destination import Link
from strop.client.packing import Packer
from strop.client.runs import Draft
from strop.client.sender import Flush, Sender
from strop.client.spool import Spool

MOST_DRAFTS = 100_000
# Above this, the agent is outrunning the packer, and lets it have the interpreter.
_BUSY_DRAFTS = 20_000
# Events gather for this long, since each batch costs a write to disk or a request.
_LINGER_SECONDS = 0.02
# Events that have not been delivered in this long go to the spool, however the attempt ends.
_MEMORY_SECONDS = 1.0
_SPILL_SECONDS = 20


class _Spill(Flush):
    """Answered once every event recorded before it is out of memory."""


class Outbox:
    """Packs drafts on a thread of its own, so that a sender that hangs keeps nothing from the spool."""

    def __init__(self, connect: Callable[[], Link], spool: Spool, delivery: Delivery) -> None:
        self._delivery = delivery
        self._queue: SimpleQueue[Draft | Flush | None] = SimpleQueue()
        self._packer = Packer(delivery)
        self._backlog = Backlog(spool, delivery)
        self._sender = Sender(connect, self._backlog, delivery)
        self._counting_loss = threading.RLock()

    def start(self) -> None:
        self._sender.thread.start()
        threading.Thread(target=self._pack_until_stopped, name="strop-packer", daemon=True).start()

    def put(self, draft: Draft) -> None:
        waiting = self._queue.qsize()
        if waiting < MOST_DRAFTS:
            self._queue.put(draft)
        else:
            with self._counting_loss:
                self._backlog.count_loss(1)
        if waiting > _BUSY_DRAFTS:
            time.sleep(0)

    def flush(self, seconds: float) -> bool:
        """True once all that was put is delivered. If sending fails or time runs out, spools it and says False."""
        self._queue.put(flush := Flush())
        if flush.wait(seconds):
            return True
        self._queue.put(spill := _Spill())
        spill.wait(_SPILL_SECONDS)
        return False

    def close(self, seconds: float) -> bool:
        is_delivered = self.flush(seconds)
        self._queue.put(None)
        self._sender.stop()
        self._backlog.abandon()
        if is_delivered:
            self._sender.thread.join(seconds)
        return is_delivered

    def _pack_until_stopped(self) -> None:
        while True:
            with suppress(Empty):
                first = self._queue.get(timeout=None if self._backlog.held_since() is None else _MEMORY_SECONDS / 4)
                if type(first) is Draft and self._queue.qsize() < 1_000:
                    time.sleep(_LINGER_SECONDS)
                if not self._pack_from(first):
                    return
                # An exception in it would keep the agent's frames alive.
                del first
            since = self._backlog.held_since()
            if since is not None and (self._delivery.error or time.monotonic() - since > _MEMORY_SECONDS):
                self._backlog.spill()

    def _pack_from(self, item: Draft | Flush | None) -> bool:
        """Packs one batch. False when told to stop."""
        lines = bytearray()
        while type(item) is Draft:
            lines += self._packer.pack(item)
            if len(lines) > BATCH_BYTES or self._queue.empty():
                break
            item = self._queue.get()
        if lines:
            self._backlog.add(bytes(lines))
            self._sender.notice_events()
        if isinstance(item, _Spill):
            self._backlog.spill()
            item.answer(False)
        elif isinstance(item, Flush):
            self._sender.answer_when_sent(item)
        return item is not None
