"""Where a replay puts the agents that do not fit in memory."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping

import cramjam

from strop_schemas.errors import StropError
from strop_streams.snapshots import Manifest


class ScratchSnapshots:
    """A `SnapshotStore` for one partition, in a temporary file that goes when it is closed."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("PRAGMA journal_mode = OFF")
        self._db.execute("CREATE TABLE states (agent TEXT PRIMARY KEY, offset INTEGER, state BLOB)")

    def manifest(self, partition: int) -> Manifest:
        return Manifest(agents=dict(self._db.execute("SELECT agent, offset FROM states")))

    def load(self, partition: int, agents: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        for agent in agents:
            offset, state = self._db.execute("SELECT offset, state FROM states WHERE agent = ?", (agent,)).fetchone()
            yield agent, offset, bytes(cramjam.zstd.decompress(state))

    def save(self, partition: int, states: Mapping[str, tuple[int, bytes]]) -> None:
        rows = ((agent, at, bytes(cramjam.zstd.compress(state, level=1))) for agent, (at, state) in states.items())
        try:
            self._db.executemany("INSERT OR REPLACE INTO states VALUES (?, ?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise StropError(f"cannot keep agents in a temporary file (see TMPDIR): {error}") from None

    def save_manifest(self, partition: int, manifest: Manifest) -> None:
        """Nothing resumes from here."""

    def close(self) -> None:
        self._db.close()
