"""Follows one agent's decisions on a thread, so that the agent only ever reads memory."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from operator import attrgetter
from pathlib import Path

from strop.atomic_files import replace_file
from strop.client.destination import Link, digest, pause_after
from strop.client.followers import ERASED, Followers
from strop.client.spool import make_private_folder
from strop_schemas.decision import Decision

logger = logging.getLogger("strop.client")


class _Heard:
    """The followers' state, and the decisions from which it can be made again after a restart."""

    def __init__(self) -> None:
        self.followers = Followers()
        self._needed: dict[tuple[type, str], Decision] = {}

    def hear(self, decisions: Iterable[Decision]) -> bool:
        """Whether what is needed after a restart has changed."""
        has_changed = False
        for decision in sorted(decisions, key=attrgetter("seq")):
            for name in self.followers.hear(decision):
                self._needed[name], has_changed = decision, True
        return has_changed

    def needed(self) -> bytes:
        return b"".join(it.model_dump_json().encode() + b"\n" for it in self._needed.values())


class Feed:
    """Serves the last known state until it has read the log, and the state that it reached while Strop is away.

    Each connection reads from the agent's first decision, so a store that was replaced cannot leave it misled.
    """

    def __init__(self, connect: Callable[[], Link], folder: Path, agent: str) -> None:
        self._connect, self._agent = connect, agent
        self._path = folder / f"decisions-{digest(agent)}.jsonl"
        self._saved = b""
        self._is_stopped = threading.Event()
        self._has_tried = threading.Event()
        self._started_at = time.monotonic()
        self._is_failing = False
        self.followers = self._last_known().followers
        self.thread = threading.Thread(target=self._follow_until_stopped, name="strop-feed", daemon=True)

    def wait_for_first_read(self, seconds: float) -> None:
        """Returns when it is done or has failed, and at most this long after the feed was made."""
        self._has_tried.wait(min(threading.TIMEOUT_MAX, self._started_at + seconds - time.monotonic()))

    def stop(self) -> None:
        """The thread ends when its current request does."""
        self._is_stopped.set()

    def _follow_until_stopped(self) -> None:
        failures = 0
        while not self._is_stopped.is_set():
            try:
                with closing(self._connect()) as link:
                    self._follow(link)
            except Exception as error:
                if not self._is_failing and not self._is_stopped.is_set():
                    logger.warning("%r carries on with its last known strategies: %s", self._agent, error)
                failures, self._is_failing = failures + 1 if self._is_failing else 1, True
                self._has_tried.set()
                self._is_stopped.wait(pause_after(failures))

    def _follow(self, link: Link) -> None:
        heard, is_current = _Heard(), False
        for page in link.follow(self._agent):
            if self._is_stopped.is_set():
                return
            if is_current and any(it.kind == ERASED for it in page):
                return
            has_changed = heard.hear(page)
            if not is_current and not page:
                self.followers, self._is_failing = heard.followers, False
                is_current = has_changed = True
            if is_current and has_changed:
                self._save(heard.needed())
                self._has_tried.set()

    def _last_known(self) -> _Heard:
        heard = _Heard()
        with suppress(OSError, ValueError):
            self._saved = self._path.read_bytes()
            heard.hear(map(Decision.model_validate_json, self._saved.splitlines()))
        return heard

    def _save(self, lines: bytes) -> None:
        if lines == self._saved:
            return
        try:
            make_private_folder(self._path.parent)
            replace_file(self._path, lines)
            self._saved = lines
        except OSError as error:
            logger.warning("the last known strategies will not survive a restart: %s", error)
