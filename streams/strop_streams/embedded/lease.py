"""One process at a time may fold or open chDB. A process keeps that right until another asks for it."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.04
_QUIET_SECONDS = 3
_GRACE_SECONDS = 0.25


class Lease:
    """Shared by the threads of a process. It passes on only between their `held` blocks, which must not nest.

    While it is wanted and such blocks do not end, `hurry` is called a few times a second.
    """

    def __init__(
        self, home: Path, on_acquire: Callable[[], None], on_release: Callable[[], None], hurry: Callable[[], None]
    ) -> None:
        self._lock = FileLock(home / "store.lock", thread_local=False)
        # Waiting processes line up behind this lock, so that the holder cannot take the lease straight back.
        self._queue = FileLock(home / "queue.lock", thread_local=False)
        # The first in line keeps this file in being. The holder looks for it, which is far cheaper than a lock.
        self._request = home / "wanted"
        self._holder = home / "holder"
        self._on_acquire, self._on_release, self._hurry = on_acquire, on_release, hurry
        self._changed = threading.Condition()
        self._users = 0
        # Counts releases, by which the thread that watches for requests knows when to end.
        self._tenure = 0
        self._is_wanted = False

    @contextmanager
    def held(self, wait: bool = True) -> Iterator[bool]:
        """Yields False, holding nothing, if another process has the lease and `wait` is off."""
        with self._changed:
            self._changed.wait_for(lambda: not self._is_wanted)
            is_held = self._lock.is_locked or self._acquire(wait)
            self._users += is_held
        try:
            yield is_held
        finally:
            with self._changed:
                self._users -= is_held
                self._changed.notify_all()

    def release(self) -> None:
        with self._changed:
            self._is_wanted = True
            while not self._changed.wait_for(lambda: not self._users, _GRACE_SECONDS):
                self._hurry()
            try:
                if self._lock.is_locked:
                    self._on_release()
            finally:
                self._lock.release()
                self._tenure += 1
                self._is_wanted = False
                self._changed.notify_all()

    def _acquire(self, wait: bool) -> bool:
        notice = threading.Timer(_QUIET_SECONDS, self._say_who_holds_it)
        notice.daemon = True
        if wait:
            notice.start()
        try:
            with self._queue.acquire(blocking=wait, poll_interval=_POLL_SECONDS):
                while not self._try_lock():
                    if not wait:
                        return False
                    self._request.touch()
                    time.sleep(_POLL_SECONDS)
                self._request.unlink(missing_ok=True)
        except Timeout:
            return False
        finally:
            notice.cancel()
        try:
            with suppress(OSError):
                self._holder.write_text(str(os.getpid()))
            self._on_acquire()
        except BaseException:
            self._lock.release()
            raise
        threading.Thread(
            target=self._release_when_wanted, args=(self._tenure,), name="strop-lease", daemon=True
        ).start()
        return True

    def _say_who_holds_it(self) -> None:
        with suppress(OSError):
            logger.warning("waiting for process %s to hand over the tables", self._holder.read_text())

    def _try_lock(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def _release_when_wanted(self, tenure: int) -> None:
        while self._tenure == tenure:
            time.sleep(_POLL_SECONDS)
            if self._request.exists() and self._tenure == tenure:
                self.release()
