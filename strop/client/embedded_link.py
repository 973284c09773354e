"""The link to the embedded log. It only appends and reads: a worker, the server or the next command folds."""

import time
from collections.abc import Iterator
from pathlib import Path

from strop.client.forking import close_before_fork, unforked
from strop.client.packing import unpack
from strop_schemas.decision import Decision
from strop_streams.embedded.log import POLL_SECONDS, SqliteLog
from strop_streams.log import Positions


class EmbeddedLink:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._log: SqliteLog | None = None

    def send(self, lines: bytes) -> list[str]:
        events = unpack(lines)
        with unforked():
            self._opened().append(events)
        return []

    def follow(self, agent: str) -> Iterator[list[Decision]]:
        position: Positions = {}
        while True:
            with unforked():
                page, position = next(self._opened().read_decisions(position, agent), ([], position))
            yield page
            if not page:
                time.sleep(POLL_SECONDS)

    def close(self) -> None:
        with unforked():
            close_before_fork.discard(self._close_log)
            self._close_log()

    def _opened(self) -> SqliteLog:
        if self._log is None:
            self._log = SqliteLog(self._home)
            close_before_fork.add(self._close_log)
        return self._log

    def _close_log(self) -> None:
        log, self._log = self._log, None
        if log:
            log.close()
