"""One file from which a store can be made again: a copy of the embedded log, or from Kafka an export."""

import gzip
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from strop_schemas.audit import Verification
from strop_schemas.errors import StropError
from strop_schemas.redaction import as_logged
from strop_streams.audit.history import StoredHistory
from strop_streams.audit.replay import Audit
from strop_streams.audit.restoring import Restore
from strop_streams.audit.verify import verify
from strop_streams.base_store import Store
from strop_streams.checkpoints.checkpoint import checkpoints_in, require_whole
from strop_streams.embedded import tables
from strop_streams.embedded.log import SqliteLog
from strop_streams.embedded.log_file import LOG_NAME, sole_use
from strop_streams.export import export_lines
from strop_streams.log import CHECKPOINT, Log
from strop_streams.settings import Settings

_SQLITE_START = b"SQLite format 3\0"


def back_up(log: Log, path: Path) -> None:
    """Safe beside any other process. The file is replaced only by a whole backup that can be read."""
    if isinstance(log, SqliteLog) and path.resolve().is_relative_to(log.path.parent.resolve()):
        raise StropError(f"{path} is inside the store, and would be lost with it: name a file elsewhere")
    with _folder_in(path.parent) as folder:
        draft = folder / LOG_NAME
        if isinstance(log, SqliteLog):
            log.file.copy_to(draft)
            _read_through(folder, log.path)
        else:
            with gzip.open(draft, "wb", compresslevel=1) as file:
                file.writelines(export_lines(log))
        draft.chmod(0o600)
        _move_durably(draft, path)


def is_log_copy(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_SQLITE_START)) == _SQLITE_START


def restore_log(path: Path, settings: Settings) -> Verification:
    """Put a copy of an embedded log in the store's place, whatever state that is in. A damaged copy changes nothing."""
    home = settings.home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with sole_use(home), _folder_in(home) as folder:
        shutil.copyfile(path, folder / LOG_NAME)
        _read_through(folder, path)
        with closing(SqliteLog(folder)) as log:
            verdict, _ = verify(Audit(StoredHistory(log), settings.state_memory_mb))
        tables.remove(home / tables.TABLES_FOLDER)
        # A write-ahead log left by a killed process would be applied to the restored file.
        for suffix in ("-wal", "-shm"):
            (home / f"{LOG_NAME}{suffix}").unlink(missing_ok=True)
        _move_durably(folder / LOG_NAME, home / LOG_NAME)
    return verdict


def restore_export(restore: Restore, store: Store) -> None:
    """Raises StropError unless the store ends with the export's decisions."""
    restore.prepare(store)
    for batch, _ in restore.history.batches():
        if restore.history.damage:
            raise StropError(f"the restore stopped, since {restore.history.damage[0].text}")
        with as_logged():
            store.append_new(batch.events)
    store.learn()
    restore.check(store)


def _read_through(folder: Path, name: Path) -> None:
    try:
        with closing(SqliteLog(folder)) as log:
            for _ in log.read({}, log.ends()):
                pass
            require_whole(log.read_sealed(), checkpoints_in(log.read_sealed(CHECKPOINT)))
    except StropError as error:
        cause = str(error).replace(str(folder / LOG_NAME), str(name)).removesuffix(": restore it from a backup")
        raise StropError(f"{cause}; nothing was changed") from None


@contextmanager
def _folder_in(parent: Path) -> Iterator[Path]:
    """On the same file system, so that a rename from it is atomic."""
    if not parent.is_dir():
        raise StropError(f"there is no folder {parent}")
    with TemporaryDirectory(prefix=f"{tables.TABLES_FOLDER}.", dir=parent) as folder:
        yield Path(folder)


def _move_durably(source: Path, target: Path) -> None:
    _sync(source)
    _sync(source.replace(target).parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
