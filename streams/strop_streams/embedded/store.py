"""The embedded store. Appending needs no lock; whichever process holds the lease folds."""

import logging
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

from strop_schemas.errors import StropError
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import StrictRuns
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import migrate
from strop_streams.embedded.lease import Lease
from strop_streams.embedded.log import PARTITION, SqliteLog
from strop_streams.encoded_events import EncodedEvents, Segment, encoded
from strop_streams.log import CROWDED_BATCHES, backlog, joined
from strop_streams.settings import Settings
from strop_streams.snapshots import BadSnapshot, snapshot_version
from strop_streams.store import OnProgress, Store

if TYPE_CHECKING:
    from strop_streams.pipeline import Pipeline

logger = logging.getLogger(__name__)

TABLES_FOLDER = "clickhouse"

# How long the lease's holder may show no progress before a process that needs events learned takes over.
_PATIENCE_SECONDS = 1.5
_POLL_SECONDS = 0.02


class EmbeddedStore(Store):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._log = SqliteLog(settings.home)
        self._tables = settings.home / TABLES_FOLDER
        self._database = Database.embedded(self._tables)
        self._lease = Lease(settings.home, self._open_database, self._close_database)
        self._folding = threading.Lock()
        self._pipeline: Pipeline | None = None
        self._is_to_be_cleared = False
        # As the last append went. If not, making the next events' columns early would be wasted.
        self._folds_as_it_appends = False

    @property
    def log(self) -> SqliteLog:
        return self._log

    @contextmanager
    def database(self) -> Iterator[Database]:
        with self._lease.held():
            yield self._database

    def pack(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        # The fold must see just what a replay will, so any other events get their columns from the log's own lines.
        if not (self._folds_as_it_appends and isinstance(events, StrictRuns)):
            return encoded(events)
        from strop_schemas.run_columns import RunColumns  # Arrow, which a query does without

        return EncodedEvents([Segment.of(events, RunColumns.of(events))])

    def append_new(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        appended = self._log.append_new(events)
        # A crowded store folds faster in long batches, so it leaves them all to `learn`.
        is_due = bool(appended) and not (self._pipeline and self._pipeline.is_crowded)
        self._folds_as_it_appends = is_due and self.fold_next(wait=False, in_bulk=True)
        return appended

    def learn(self, on_progress: OnProgress | None = None) -> None:
        for goal, _, stalled_seconds in self._until_learned(on_progress):
            if not self.fold_next(wait=stalled_seconds > _PATIENCE_SECONDS, flush_at=goal[PARTITION]):
                time.sleep(_POLL_SECONDS)

    def refresh(self, on_progress: OnProgress | None = None) -> None:
        # Opening comes first, since it notices tables that were deleted or left behind by a crash.
        with self._lease.held():
            pass
        self.learn(on_progress)

    def follow(self, stop: threading.Event) -> None:
        """Fold events as they are appended, until told to stop."""
        while not stop.is_set():
            end = self._log.ends()
            if not backlog(self._log.learned(), end) or not self.fold_next(wait=False):
                stop.wait(_POLL_SECONDS)

    def fold_next(self, wait: bool, flush_at: int | None = None, in_bulk: bool = False) -> bool:
        """Fold one batch and commit what is due. False if there was none, or another process holds the lease."""
        with self._lease.held(wait) as is_held, self._folding:
            if not is_held:
                return False
            pipeline = self._pipeline or self._new_pipeline()
            # If this fails halfway, the next call starts again from the snapshot.
            self._pipeline = None
            partition = pipeline.resume(PARTITION)
            unread = self._log.read({PARTITION: partition.offset}, self._log.ends())
            if batches := list(islice(unread, CROWDED_BATCHES if partition.is_crowded else 1)):
                pipeline.fold(joined(batches))
            pipeline.commit(not batches, in_bulk)
            if flush_at is not None and pipeline.resume(PARTITION).offset >= flush_at:
                pipeline.flush()
            self._pipeline = pipeline
            return bool(batches)

    def rebuild(self, on_progress: OnProgress | None = None) -> None:
        """Delete the tables and snapshots, in whatever state they are, and fold the log again. Others wait."""
        self._lease.release()
        self._pipeline, self._is_to_be_cleared = None, True
        self.refresh(on_progress)

    def close(self) -> None:
        self._lease.release()
        self._log.close()

    def _new_pipeline(self) -> "Pipeline":
        from strop_streams.pipeline import Pipeline  # River and Arrow, which a query does without

        return Pipeline(self._log, self._database, self._log.mark_learned, self.settings.state_memory_mb)

    def _open_database(self) -> None:
        if self._is_to_be_cleared:
            self._is_to_be_cleared = False
            self._delete_tables()
        try:
            saved = self._saved_offset()
            if saved > self._log.ends()[PARTITION]:
                raise StropError(f"the log in {self.settings.home} is older than its tables: run `strop rebuild`")
            if saved != self._log.learned()[PARTITION]:
                self._log.mark_learned({PARTITION: saved})
            if self._pipeline and not self._is_current(self._pipeline):
                self._pipeline = None
        except BaseException:
            self._database.close()
            raise

    def _saved_offset(self) -> int:
        try:
            self._database.query("SELECT 1")
        except StropError as error:
            raise StropError(f"cannot open {self._tables} (`strop rebuild` makes it again): {error}") from None
        migrate(self._database)
        query = "SELECT max(log_offset) AS saved FROM snapshot_rows WHERE agent = '' AND version = {version:String}"
        return int(self._database.query(query, version=snapshot_version())[0]["saved"])

    def _is_current(self, pipeline: "Pipeline") -> bool:
        try:
            return pipeline.resume(PARTITION).is_as_saved()
        except BadSnapshot:
            return False

    def _delete_tables(self) -> None:
        # Moved first, so that a crash leaves no snapshot that vouches for deleted rows.
        doomed = self._tables.with_suffix(".deleted")
        shutil.rmtree(doomed, ignore_errors=True)
        if self._tables.exists():
            self._tables.rename(doomed)
            shutil.rmtree(doomed) if doomed.is_dir() else doomed.unlink()

    def _close_database(self) -> None:
        try:
            if self._pipeline:
                self._pipeline.checkpoint()
        except StropError as error:
            logger.warning("no snapshot was saved, so the next command folds more: %s", error)
            self._pipeline = None
        finally:
            self._database.close()
