"""Sends one destination the decisions that are new to it, at least once each."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from hashlib import sha256

import msgspec
from msgspec import Struct

from strop.atomic_files import replace_file
from strop.server.notifications.destinations import Destination
from strop.server.notifications.messages import KINDS, message_of, summary_of
from strop_schemas.decision import Decision
from strop_schemas.errors import Unreachable
from strop_streams.log import Positions
from strop_streams.store import Store

logger = logging.getLogger(__name__)

# In each period so many decisions of a kind are sent one by one. One message at its end sums up the rest.
PERIOD_SECONDS, SINGLE_MESSAGES = 60.0, 5
_LISTED_IN_A_SUMMARY = 100
_READ_SECONDS, _SAVE_SECONDS, _LONGEST_BACKOFF_SECONDS = 1.0, 30.0, 120


class Cursor(Struct):
    """How far the log has been read."""

    positions: Positions = {}
    # Each agent's highest `seq`, since a crash or an erasure may log a decision again.
    seqs: dict[str, int] = {}
    # The last decision, and a position before it. A log that lacks it is not the one that was read.
    last_id: str | None = None
    before_last: Positions = {}


class Unsent(Struct):
    """How many decisions of one kind wait to be sent, and the first few of them."""

    count: int = 0
    decisions: list[Decision] = []


class Notifier:
    """The cursor is saved only while nothing is unsent, so a restart may repeat a message but never loses one."""

    def __init__(
        self,
        store: Store,
        destination: Destination,
        base_url: str,
        stop: threading.Event,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._log, self._destination, self._base_url = store.log, destination, base_url
        self._stop, self._clock = stop, clock
        self._path = store.settings.home / "notified" / sha256(destination.address.encode()).hexdigest()[:16]
        self._cursor: Cursor | None = None
        self._unsent: dict[str, Unsent] = {}
        self._sent: Counter[str] = Counter()
        self._period_end = self._save_at = clock()
        self._is_saved, self._failures = True, 0

    def work(self) -> None:
        """Send until told to stop. After a failure, call it again: it backs off by itself."""
        if self._failures:
            self._stop.wait(min(2 ** (self._failures - 1), _LONGEST_BACKOFF_SECONDS) - 1)
        while not self._stop.is_set():
            try:
                self.step(_READ_SECONDS)
            except Unreachable:
                self._failures += 1
                raise
            self._failures = 0

    def step(self, wait: float = 0) -> None:
        if self._cursor is None:
            self._cursor = self._resumed() or self._after_history()
        for decision in self._read(self._cursor, wait):
            unsent = self._unsent.setdefault(decision.kind, Unsent())
            unsent.count += 1
            if len(unsent.decisions) < SINGLE_MESSAGES + _LISTED_IN_A_SUMMARY:
                unsent.decisions.append(decision)
        if self._unsent:
            self._save_at = self._clock()
            self._send()
        if not (self._unsent or self._is_saved) and self._clock() >= self._save_at:
            self._save(self._cursor)

    def _send(self) -> None:
        if (now := self._clock()) >= self._period_end:
            for kind, unsent in list(self._unsent.items()):
                runs_out = len(unsent.decisions) <= SINGLE_MESSAGES < unsent.count
                if runs_out or (unsent.count > 1 and self._sent[kind] >= SINGLE_MESSAGES):
                    self._destination.send(summary_of(unsent.decisions, unsent.count, self._base_url))
                    del self._unsent[kind]
            self._period_end, self._sent = now + PERIOD_SECONDS, Counter()
        for kind in KINDS:
            while (waiting := self._unsent.get(kind)) and self._sent[kind] < SINGLE_MESSAGES:
                self._destination.send(message_of(waiting.decisions[0], self._base_url))
                self._sent[kind] += 1
                waiting.count -= 1
                del waiting.decisions[0]
                if not waiting.count:
                    del self._unsent[kind]

    def _read(self, cursor: Cursor, wait: float) -> Iterator[Decision]:
        for decisions, positions in self._log.read_decisions(dict(cursor.positions), wait=wait):
            for decision in decisions:
                if decision.seq > cursor.seqs.get(decision.agent, 0):
                    cursor.seqs[decision.agent] = decision.seq
                    if decision.kind in KINDS:
                        yield decision
            if decisions:
                cursor.last_id, cursor.before_last = decisions[-1].decision_id, cursor.positions
            cursor.positions, self._is_saved = cursor.positions | positions, False

    def _resumed(self) -> Cursor | None:
        try:
            cursor = msgspec.json.decode(self._path.read_bytes(), type=Cursor)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            logger.warning("%s is damaged, so notifications start again from now", self._path)
            return None
        later = (it.decision_id for decisions, _ in self._log.read_decisions(cursor.before_last) for it in decisions)
        if cursor.last_id and cursor.last_id not in later:
            logger.warning("the log has been replaced, so notifications start again from now")
            return None
        return cursor

    def _after_history(self) -> Cursor:
        cursor = Cursor()
        for _ in self._read(cursor, 0):
            pass
        self._save(cursor)
        return cursor

    def _save(self, cursor: Cursor) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(self._path, msgspec.json.encode(cursor))
        self._is_saved, self._save_at = True, self._clock() + _SAVE_SECONDS
