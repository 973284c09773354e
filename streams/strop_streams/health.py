"""Which parts of a long-running process work, and the threads that keep them going."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable

from prometheus_client import Gauge

from strop_schemas.errors import StropError
from strop_streams.base_store import Store
from strop_streams.log import Positions, backlog
from strop_streams.metrics import DECISIONS, DecisionCounts

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_DOWN_SECONDS = 2.5
_SILENCE_SECONDS = 10

_UP = Gauge("strop_up", "Whether a part of this process works.", ["part"])
_LAG = Gauge("strop_lag_events", "Events in the whole log that are not learned and queryable yet.")


class Part:
    """Down for a moment after each failure, so that one that fails at every retry stays down."""

    def __init__(self, name: str, must_answer: bool = False) -> None:
        self.name = name
        self._up_from, self._up_until = -math.inf, -math.inf if must_answer else math.inf

    @property
    def is_up(self) -> bool:
        return self._up_from <= time.monotonic() <= self._up_until

    def publish(self) -> None:
        _UP.labels(self.name).set_function(lambda: self.is_up)

    def answered(self) -> None:
        """A part that `must_answer` calls this every few seconds, since a server that hangs raises no error."""
        self._up_from, self._up_until = -math.inf, time.monotonic() + _SILENCE_SECONDS

    def failed(self) -> None:
        self._up_from = time.monotonic() + _DOWN_SECONDS

    def keep_running(self, work: Callable[[], None], stop: threading.Event) -> threading.Thread:
        """Call `work` on a thread, and again whenever it ends, until `stop`. A cause is logged once, not each time."""

        def run() -> None:
            last_cause, last_failure = None, -math.inf
            while not stop.is_set():
                try:
                    work()
                except Exception as error:
                    if not stop.is_set() and (str(error) != last_cause or time.monotonic() - last_failure > 60):
                        is_bug = not isinstance(error, StropError)
                        logger.error("%s; trying again", error, exc_info=is_bug, extra={"part": self.name})
                    last_cause, last_failure = str(error), time.monotonic()
                    self.failed()
                stop.wait(_RETRY_SECONDS)

        thread = threading.Thread(target=run, name=f"strop-{self.name}", daemon=True)
        thread.start()
        return thread


FOLD = Part("fold")


def watch_log(store: Store, stop: threading.Event) -> Part:
    """Measures the lag and counts decisions every second, so that a scrape or a probe never waits for a broker."""
    part, counts = Part("log", must_answer=True), DecisionCounts()
    counted_to: Positions = {}
    DECISIONS.counts = None

    def probe() -> None:
        _LAG.set(backlog(store.log.learned(), store.log.ends()))
        store.log.check_writable()
        part.answered()

    def count_decisions() -> None:
        if part.is_up:
            for decisions, position in store.log.read_decisions(counted_to, on_damage=lambda *_: None):
                counts.add(decisions)
                counted_to.update(position)
            DECISIONS.counts = counts

    part.keep_running(probe, stop)
    Part("metrics").keep_running(count_decisions, stop)
    return part


def readiness(vital: Iterable[Part], shown: Iterable[Part]) -> tuple[int, dict[str, object]]:
    """The status and body of /readyz. It needs no token, so it names no address and no cause."""
    is_ready = all(part.is_up for part in vital)
    return 200 if is_ready else 503, {"ready": is_ready, "parts": {part.name: part.is_up for part in shown}}
