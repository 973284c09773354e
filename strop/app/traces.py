"""Links from runs to the team's tracing tool, and the erasure of traces that a server holds."""

import json
import os
import sqlite3
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from strop_schemas.errors import StropError

TRACE_URL_VARIABLE = "STROP_TRACE_URL"

# Each table of `HeldTraces` that holds spans, with their column. The second is of version 0.2.1.
_HELD = {"held": "pieces", "pieces": "body"}


def trace_url(trace_id: str | None) -> str | None:
    """None without a trace id, or without the setting."""
    if not (trace_id and (template := os.environ.get(TRACE_URL_VARIABLE))):
        return None
    if not template.startswith(("http://", "https://")) or "{trace_id}" not in template:
        raise StropError(f"{TRACE_URL_VARIABLE} must be an http or https address with {{trace_id}} in it")
    return template.replace("{trace_id}", quote(trace_id, safe=""))


def forget(path: Path, is_erased: Callable[[bytes], bool], trace_ids: Collection[str]) -> int:
    """Remove from the disk these held traces, and those whose stored bytes `is_erased`. Safe beside a server."""
    if not path.exists():
        return 0
    gone: set[str] = set()
    try:
        with closing(sqlite3.connect(path, 60, isolation_level=None)) as db:
            for table in _HELD.keys() & {name for (name,) in db.execute("SELECT name FROM sqlite_master")}:
                rows = db.execute(f"SELECT trace_id, {_HELD[table]} FROM {table}")
                gone |= {key for key, stored in rows if key.partition(" ")[0] in trace_ids or is_erased(stored)}
                deletion = f"DELETE FROM {table} WHERE trace_id IN (SELECT value FROM json_each(?))"
                db.execute(deletion, (json.dumps(list(gone)),))
            # Free pages and the write-ahead log hold earlier versions of the rows.
            db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
    except sqlite3.Error as error:
        raise StropError(f"cannot use {path}: {error}") from None
    return len(gone)
