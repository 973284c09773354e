"""The SQLite file of the embedded log: its format, and a connection that never writes to a file that is gone."""

import fcntl
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from xxhash import xxh3_64_intdigest

from strop_schemas.errors import Refused, StropError, Unreachable

LOG_NAME = "log.sqlite"
LOG_VERSION = 2
DECISION_AGENT = "CASE WHEN json_valid(body) THEN json_extract(body, '$.agent') END"

_BUSY_SECONDS = 120
_ROOM_BYTES = 2**20
_IN_USE = "open.lock"

# Each takes the file from the version before to its own.
_FORMATS = (
    f"""
    -- `lines` is JSON Lines in a Zstandard frame; `end` is the offset after its last event.
    CREATE TABLE segments (
        end INTEGER PRIMARY KEY, logged_at_ms INTEGER NOT NULL, keys BLOB NOT NULL, lines BLOB NOT NULL
    );
    CREATE TABLE decisions (position INTEGER PRIMARY KEY, decision_id TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
    CREATE INDEX decisions_by_agent ON decisions ({DECISION_AGENT});
    CREATE TABLE progress (learned INTEGER NOT NULL);
    INSERT INTO progress VALUES (0);
    """,
    """
    CREATE TABLE checksums (end INTEGER PRIMARY KEY, checksum INTEGER NOT NULL);
    INSERT INTO checksums SELECT end, checksum_of(logged_at_ms, keys, lines) FROM segments;
    -- The parts of checkpoints, each in a Zstandard frame.
    CREATE TABLE sealed (
        position INTEGER PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, kind TEXT NOT NULL, data BLOB NOT NULL
    );
    CREATE INDEX sealed_by_kind ON sealed (kind);
    CREATE INDEX sealed_by_agent ON sealed (agent);
    ALTER TABLE progress ADD COLUMN beginning INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE progress ADD COLUMN checkpoints INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE write_probe (data BLOB);
    """,
)


def checksum_of(logged_at_ms: int, keys: bytes, lines: bytes) -> int:
    """63 bits, since SQLite's integers are signed."""
    return xxh3_64_intdigest(lines, seed=xxh3_64_intdigest(keys, seed=logged_at_ms)) >> 1


@contextmanager
def sole_use(home: Path) -> Iterator[None]:
    """Raises Refused if any process has the log open. Those that come meanwhile wait."""
    with (home / _IN_USE).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refused(
                f"the store in {home} is in use, so nothing was changed: stop `strop serve` and the agents that "
                "write to it, whose memory of its decisions would be wrong"
            ) from None
        yield


class LogFile:
    """Use `db` only inside `using` or `writing`."""

    def __init__(self, home: Path) -> None:
        self.path = home / LOG_NAME
        self._lock = threading.Lock()
        self._inodes: dict[Path, int] = {}
        self._has_failed = False
        with self.using():
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._in_use = (home / _IN_USE).open("a")
            try:
                fcntl.flock(self._in_use, fcntl.LOCK_SH)
                self.db = sqlite3.connect(self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
                # SQLite does not wait for other processes when it switches a new file to WAL.
                with FileLock(home / "create.lock"):
                    self._upgrade()
                self._inodes = {
                    path: path.stat().st_ino for path in (self.path.absolute(), Path(f"{self.path}-wal").absolute())
                }
            except BaseException:
                self._in_use.close()
                raise

    @contextmanager
    def using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
                self._require_same_files()
        except (sqlite3.Error, OSError) as error:
            may_pass = isinstance(error, sqlite3.OperationalError | OSError)
            raise (Unreachable if may_pass else StropError)(f"cannot use the log {self.path}: {error}") from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            with self.using(), self.db:
                self._require_same_files()
                self.db.execute("BEGIN IMMEDIATE")
                yield
        except Unreachable:
            self._has_failed = True
            raise

    def check_writable(self) -> None:
        with self.using():
            free = shutil.disk_usage(self.path.parent).free
        if free < _ROOM_BYTES:
            raise Unreachable(f"cannot use the log {self.path}: the disk is full")
        # A quota or a failing disk shows only in a write.
        if self._has_failed:
            with self.writing():
                self.db.execute("INSERT INTO write_probe VALUES (zeroblob(?))", (_ROOM_BYTES,))
            with self.writing():
                self.db.execute("DELETE FROM write_probe")
            self._has_failed = False

    def copy_to(self, path: Path) -> None:
        """The log as it is at one moment. Others go on writing meanwhile."""
        with self.using():
            self.db.execute("VACUUM INTO ?", (str(path),))

    def purge(self) -> None:
        """Leave no deleted byte in the file or its write-ahead log."""
        with self.using():
            self.db.execute("VACUUM")
            is_busy, *_ = self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_busy:
            raise Unreachable(f"another process is in the middle of reading {self.path}: try again when it is done")

    def close(self) -> None:
        with self._lock:
            self.db.close()
            self._in_use.close()

    def _upgrade(self) -> None:
        (version,) = self.db.execute("PRAGMA user_version").fetchone()
        if version > LOG_VERSION:
            raise StropError(f"{self.path} has format {version}, and this Strop reads up to {LOG_VERSION}: upgrade")
        self.db.executescript(
            f"PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            f"PRAGMA secure_delete = ON; PRAGMA journal_size_limit = {32 * 2**20}"
        )
        if version < LOG_VERSION:
            self.db.create_function("checksum_of", 3, checksum_of)
            steps = "".join(_FORMATS[version:])
            self.db.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {LOG_VERSION}; COMMIT")
        # The first read makes the write-ahead log.
        self.db.execute("SELECT * FROM progress").fetchall()

    def _require_same_files(self) -> None:
        """SQLite goes on writing to a file that has been deleted."""
        for path, inode in self._inodes.items():
            try:
                is_same = path.stat().st_ino == inode
            except FileNotFoundError:
                is_same = False
            if not is_same:
                raise Unreachable(f"{path} was deleted or replaced while it was in use: restart this process")
