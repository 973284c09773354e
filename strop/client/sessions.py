"""The threads that a process's clients share for one destination, and what happens to them at fork and exit."""

import atexit
import os
import threading
from contextlib import suppress

from strop.client.delivery import Delivery
from strop.client.destination import Destination
from strop.client.feed import Feed
from strop.client.outbox import Outbox
from strop.client.runs import Draft
from strop.client.spool import Spool
from strop.client.termination import flush_when_terminated

EXIT_SECONDS = 5.0
SPOOL_BYTES = 256 * 2**20

_sessions: dict[Destination, "Session"] = {}
# What a forked child inherited. Collecting it would close sockets that the parent still uses.
_inherited: list[object] = []
_has_exited = False


def session_for(destination: Destination) -> "Session":
    return _sessions.get(destination) or _sessions.setdefault(destination, Session(destination))


class Session:
    """Starts each thread when it is first needed, so it works again after `close` and in a forked child."""

    delivery: Delivery
    # Feeds whose first read is over, which an agent's thread may use without the lock.
    ready_feeds: dict[str, Feed]
    _feeds: dict[str, Feed]
    _outbox: Outbox | None
    _has_failed_at_exit: bool

    def __init__(self, destination: Destination) -> None:
        self._folder, self._connect = destination.folder, destination.connector()
        self._begin()

    def put(self, draft: Draft) -> None:
        outbox = self._outbox or self._started_outbox()
        if outbox:
            outbox.put(draft)
        else:
            self.delivery.lost += 1
        if outbox is not self._outbox:
            # Another thread closed it meanwhile. If the draft did get through, the fold drops the repeat.
            self.put(draft)
        elif _has_exited:
            self.flush_for_exit()

    def feed(self, agent: str, wait_seconds: float) -> Feed:
        """Waits only for a feed's first read of the decisions."""
        with self._lock:
            if (feed := self._feeds.get(agent)) is None:
                feed = self._feeds[agent] = Feed(self._connect, self._folder, agent)
                with suppress(RuntimeError):
                    feed.thread.start()
        feed.wait_for_first_read(wait_seconds)
        with self._lock:
            if self._feeds.get(agent) is feed:
                self.ready_feeds[agent] = feed
        return feed

    def flush(self, seconds: float) -> bool:
        outbox = self._outbox or self._started_outbox()
        return outbox is not None and outbox.flush(seconds)

    def flush_for_exit(self) -> None:
        if self._outbox:
            self._has_failed_at_exit = not self._outbox.flush(self.exit_seconds())

    def exit_seconds(self) -> float:
        """An exit does not wait for a destination that is known to be away."""
        return 0 if self.delivery.error or self._has_failed_at_exit else EXIT_SECONDS

    def close(self, seconds: float, agent: str | None = None) -> bool:
        """With `agent`, the feeds of other agents go on."""
        with self._lock:
            outbox, self._outbox = self._outbox, None
            for name in [it for it in self._feeds if agent in (None, it)]:
                self._feeds.pop(name).stop()
                self.ready_feeds.pop(name, None)
        return outbox is None or outbox.close(seconds)

    def restart_in_child(self) -> None:
        """The parent sends what it had queued."""
        _inherited.append((self._outbox, self._feeds))
        self._begin()

    def _begin(self) -> None:
        self.delivery = Delivery()
        self.ready_feeds, self._feeds, self._outbox = {}, {}, None
        self._lock = threading.RLock()
        self._has_failed_at_exit = False

    def _started_outbox(self) -> Outbox | None:
        """None if the interpreter will start no thread."""
        with self._lock, suppress(RuntimeError):
            if self._outbox is None:
                outbox = Outbox(self._connect, Spool(self._folder, SPOOL_BYTES), self.delivery)
                outbox.start()
                self._outbox = outbox
                flush_when_terminated(_flush_all)
        return self._outbox


def close_all() -> None:
    for session in list(_sessions.values()):
        session.close(session.exit_seconds())


def _flush_all() -> None:
    for session in list(_sessions.values()):
        session.flush_for_exit()


def _at_exit() -> None:
    global _has_exited
    _has_exited = True
    close_all()


def _after_fork() -> None:
    for session in _sessions.values():
        session.restart_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
atexit.register(_at_exit)
# The hook that concurrent.futures uses. Unlike atexit it runs in multiprocessing's children, and while asyncio can
# still look up a broker's name.
with suppress(RuntimeError):
    threading._register_atexit(_flush_all)  # type: ignore[attr-defined]
