"""The folder in which chDB keeps the tables and snapshots. A process can have one such folder open at a time."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock, Timeout

TABLES_FOLDER = "clickhouse"
_COPIES_FOLDER = "readers"


def remove(folder: Path) -> None:
    """Renamed first, so that a crash leaves no snapshot that vouches for deleted rows."""
    doomed = folder.with_suffix(".deleted")
    shutil.rmtree(doomed, ignore_errors=True)
    if folder.is_dir():
        shutil.rmtree(folder.rename(doomed))
    folder.unlink(missing_ok=True)


def remove_leftovers(home: Path) -> None:
    """Readers' copies, even those in use, and whatever a killed rebuild left."""
    for folder in (home / _COPIES_FOLDER, *home.glob(f"{TABLES_FOLDER}.*")):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def linked_copy(tables: Path) -> Iterator[Path]:
    """A copy of closed tables that takes no time and no room: chDB never changes a file, so hard links will do."""
    (copies := tables.with_name(_COPIES_FOLDER)).mkdir(exist_ok=True)
    for other in copies.iterdir():
        try:
            with FileLock(other / "lock", timeout=0):
                shutil.rmtree(other, ignore_errors=True)
        except Timeout:
            pass
    folder = Path(mkdtemp(dir=copies))
    try:
        with FileLock(folder / "lock"):
            ignored = shutil.ignore_patterns("status", "tmp*")
            yield shutil.copytree(tables, folder / "tables", symlinks=True, ignore=ignored, copy_function=os.link)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
