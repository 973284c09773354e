"""The thread that delivers the backlog, and keeps trying through an outage."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from strop.client.backlog import Backlog
from strop.client.delivery import Delivery
from strop.client.destination import Link, pause_after
from strop.client.packing import rejection
from strop_schemas.json_codec import encode_lines

logger = logging.getLogger("strop.client")

# How often an idle sender looks for events that another process has left in the spool.
_IDLE_SECONDS = 5


class Flush:
    """A request to deliver every event recorded before it. Unlike `threading.Event`, it is safe in a signal handler."""

    def __init__(self) -> None:
        self.packed_at = 0.0
        self._is_delivered = False
        self._unanswered = threading.Lock()
        self._unanswered.acquire()

    def answer(self, is_delivered: bool) -> None:
        self._is_delivered = is_delivered
        self._unanswered.release()

    def wait(self, seconds: float) -> bool | None:
        """None if no answer came in time."""
        is_answered = self._unanswered.acquire(timeout=min(max(0, seconds), threading.TIMEOUT_MAX))
        return self._is_delivered if is_answered else None


class Sender:
    def __init__(self, connect: Callable[[], Link], backlog: Backlog, delivery: Delivery) -> None:
        self._connect, self._backlog, self._delivery = connect, backlog, delivery
        self._link: Link | None = None
        self._woken = threading.Event()
        self._flushes: list[Flush] = []
        self._reported_lost = 0
        self._is_stopped = self._has_warned_of_rejection = False
        self.thread = threading.Thread(target=self._send_until_stopped, name="strop-sender", daemon=True)

    def notice_events(self) -> None:
        if self._delivery.error is None:
            self._woken.set()

    def answer_when_sent(self, flush: Flush) -> None:
        """Try to send at once, even during a back-off. The flush is answered on success, or at the next failure."""
        flush.packed_at = time.monotonic()
        self._flushes.append(flush)
        self._woken.set()

    def stop(self) -> None:
        self._is_stopped = True
        self._woken.set()

    def _send_until_stopped(self) -> None:
        failures = 0
        while True:
            self._woken.clear()
            if self._is_stopped:
                break
            flushes = list(self._flushes)
            try:
                was_busy = self._backlog.send_oldest(self._send)
                self._report_loss()
            except Exception as error:
                failures += 1
                self._fail(error)
                self._answer(flushes, False)
                self._woken.wait(pause_after(failures))
                continue
            failures = 0
            self._answer([it for it in flushes if self._backlog.has_sent_all_before(it.packed_at)], True)
            if not was_busy:
                # Another process may have sent what failed here.
                self._delivery.error = None
                self._woken.wait(_IDLE_SECONDS if self._backlog.held_since() is None else 0)
        self._disconnect()

    def _send(self, lines: bytes) -> None:
        self._link = self._link or self._connect()
        if causes := self._link.send(lines):
            self._delivery.rejected += len(causes)
            if not self._has_warned_of_rejection:
                self._has_warned_of_rejection = True
                logger.warning("the server rejected an event: %s", causes[0])
        self._delivery.sent += lines.count(b"\n")
        if self._delivery.error is not None:
            self._delivery.error = None
            logger.info("events are being delivered again")

    def _report_loss(self) -> None:
        """Leaves a trace in `rejected_events`, where an operator looks."""
        if count := self._delivery.lost - self._reported_lost:
            self._send(
                encode_lines([rejection("", f"a client lost {count} events, since it had no room to keep them")])
            )
            self._reported_lost += count

    def _fail(self, error: Exception) -> None:
        if self._delivery.error is None:
            logger.warning("events are kept to be sent later: %s", error)
        self._delivery.error = str(error)
        self._backlog.spill()
        self._disconnect()

    def _answer(self, flushes: list[Flush], is_delivered: bool) -> None:
        for flush in flushes:
            self._flushes.remove(flush)
            flush.answer(is_delivered)

    def _disconnect(self) -> None:
        link, self._link = self._link, None
        if link:
            with suppress(Exception):
                link.close()
