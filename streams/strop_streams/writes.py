"""Writes that must reach the store in order, and that need not hold up the fold."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait

Write = Callable[[], None]


class Writes:
    """One that fails stays first in line. Not for use by two threads at once."""

    def __init__(self, background: Executor | None) -> None:
        self._background = background
        self._waiting: deque[Write] = deque()
        self._running: Future[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._running is not None and not self._running.done()

    def start(self, write: Write) -> None:
        """With no background it is written now. Otherwise only `finish` makes sure of it, and shows a failure."""
        self._waiting.append(write)
        if self._background is None:
            self.finish()
        elif not self.is_busy:
            self._running = self._background.submit(self._write_all)

    def finish(self) -> None:
        """Return once all is written. What failed in the background is tried again here, and may raise."""
        if self._running:
            wait([self._running])
            self._running = None
        self._write_all()

    def _write_all(self) -> None:
        while self._waiting:
            self._waiting[0]()
            self._waiting.popleft()
