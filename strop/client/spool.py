"""Batches that wait on disk for a destination, in one SQLite file that the user's processes share."""

import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from strop.client.forking import unforked

logger = logging.getLogger("strop.client")

_PAGE_BYTES = 4096
_BUSY_SECONDS = 5
# An id is never used twice, so that removing a batch late cannot remove a newer one.
_SCHEMA = "CREATE TABLE IF NOT EXISTS batches (id INTEGER PRIMARY KEY AUTOINCREMENT, lines BLOB NOT NULL)"


def make_private_folder(folder: Path) -> None:
    for each in (folder.parent.parent, folder.parent, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)


class Spool:
    """First in, first out. Nothing is written until a batch has to wait. A call that fails raises OSError."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.path = folder / "spool.sqlite"
        self._most_bytes = most_bytes
        # Batches that were sent but could not be removed.
        self._unremoved: set[int] = set()

    def add(self, batches: Sequence[bytes]) -> list[int]:
        """Returns the batches' ids once all are on disk. If there is no room for all, none is added."""
        make_private_folder(self.path.parent)
        with self._opened() as db:
            return [db.execute("INSERT INTO batches (lines) VALUES (?)", (it,)).lastrowid or 0 for it in batches]

    def oldest(self, most_bytes: int) -> dict[int, bytes]:
        """By id, the first batches that fit together. Always one, unless the spool is empty."""
        batches: dict[int, bytes] = {}
        if self.path.exists():
            with self._opened() as db, closing(db.execute("SELECT id, lines FROM batches ORDER BY id")) as rows:
                for batch_id, lines in rows:
                    if batch_id in self._unremoved:
                        continue
                    most_bytes -= len(lines)
                    if batches and most_bytes < 0:
                        break
                    batches[batch_id] = lines
        return batches

    def remove(self, ids: Sequence[int]) -> None:
        self._unremoved.update(ids)
        try:
            self._delete_sent("DELETE")
        except OSError:
            # A full disk has no room for a journal, and every new process would send these batches again.
            self._delete_sent("MEMORY")
        self._unremoved.clear()

    def _delete_sent(self, journal_mode: str) -> None:
        with self._opened() as db:
            db.execute(f"PRAGMA journal_mode = {journal_mode}")
            db.executemany("DELETE FROM batches WHERE id = ?", [(it,) for it in self._unremoved])

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Whether this process may send from the spool during the block. One does at a time, which keeps the order."""
        # The lock ends with its process, and a forked child does not hold it.
        lock = FileLock(self.path.with_suffix(".lock"), blocking=False)
        with unforked(), suppress(Timeout):
            lock.acquire()
        try:
            yield lock.is_locked
        finally:
            with unforked():
                lock.release()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        self.path.touch(mode=0o600)
        try:
            with unforked(), closing(sqlite3.connect(self.path, _BUSY_SECONDS)) as db, db:
                if not db.execute("PRAGMA page_count").fetchone()[0]:
                    db.executescript(f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA auto_vacuum = FULL")
                db.execute(_SCHEMA)
                db.execute(f"PRAGMA max_page_count = {self._most_bytes // _PAGE_BYTES}")
                yield db
        except sqlite3.Error as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                aside = self.path.replace(self.path.with_suffix(".damaged"))
                self._unremoved.clear()
                logger.error("the spool was damaged, so its events cannot be sent: it is now %s", aside)
            raise OSError(f"{self.path}: {error}") from None
