"""The embedded store. Appending needs no lock; whichever process holds the lease folds."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, cast

from filelock import FileLock, Timeout

from strop_schemas.errors import Refused, StropError, Unreachable
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import StrictRuns
from strop_streams.base_store import OnProgress, Store
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import migrate
from strop_streams.clickhouse.parts import delete_replaced_parts, tables_with_broken_parts
from strop_streams.embedded import tables
from strop_streams.embedded.building import build_tables
from strop_streams.embedded.lease import Lease
from strop_streams.embedded.log import PARTITION, SqliteLog
from strop_streams.encoded_events import EncodedEvents, Segment, encoded
from strop_streams.settings import Settings
from strop_streams.snapshots import BadSnapshot, snapshot_version

if TYPE_CHECKING:
    from strop_streams.checkpoints.ids import SealedIds
    from strop_streams.pipeline import Pipeline

logger = logging.getLogger(__name__)

# How long the lease's holder may show no progress before a process that needs events learned takes over.
_PATIENCE_SECONDS = 1.5
_SERVER_PATIENCE_SECONDS = 0.5
_POLL_SECONDS = 0.02
_HELD_BYTES = 16 * 2**20
_SERVED_BYTES = 2**30
_QUERY_ATTEMPTS = 5


class EmbeddedStore(Store):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._log = SqliteLog(settings.home)
        self._tables = settings.home / tables.TABLES_FOLDER
        self._database = Database.embedded(self._tables)
        self._lease = Lease(settings.home, self._open_database, self._close_database, self._cancel_queries)
        self._folding = threading.Lock()
        self._pipeline: Pipeline | None = None
        self._seals = 0
        self._is_following = False
        # New tables that take the place of the present ones when the lease is next acquired.
        self._rebuilt: Path | None = None
        self._cancellations = 0
        # The copy of the tables that long work is being done on.
        self._copy: Database | None = None
        # As the last append went. If not, making the next events' columns early would be wasted.
        self._folds_as_it_appends = False
        # By where the log began when they were read.
        self._sealed_ids: dict[int, SealedIds] = {}

    @property
    def log(self) -> SqliteLog:
        return self._log

    @contextmanager
    def database(self) -> Iterator[Database]:
        if self._copy:
            yield self._copy
            return
        with self._lease.held():
            yield self._database

    def stream(self, lines: Callable[[], Iterator[bytes]]) -> Iterator[bytes]:
        """A query is cancelled if another process wants the tables. A command then goes on with a copy of them.

        A server cannot open a second folder, so it tries again, and keeps the result in a file until it is read.
        """
        for _ in range(_QUERY_ATTEMPTS if self._is_following else 1):
            with SpooledTemporaryFile(_HELD_BYTES) as result:
                if self._spool(lines, result):
                    result.seek(0)
                    if not self._is_following:
                        # A pager's Ctrl-Z stops this process too.
                        self._lease.release()
                    yield from result
                    return
        if self._is_following:
            raise Unreachable("the query kept giving way to commands: try again, or run it on the server's machine")
        with self._private_copy() as (_, copy):
            copy.execute("SYSTEM STOP MERGES")
            yield from lines()

    @contextmanager
    def database_for_long_writes(self) -> Iterator[Database]:
        """A command works on a copy and swaps that in. A server folds on another thread meanwhile."""
        if self._is_following:
            with self.database() as database:
                yield database
            return
        with self._private_copy() as (folder, copy):
            yield copy
            copy.close()
            self._rebuilt = folder
            self.refresh()

    def pack(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        # The fold must see just what a replay will, so any other events get their columns from the log's own lines.
        if not (self._folds_as_it_appends and isinstance(events, StrictRuns)):
            return encoded(events)
        from strop_schemas.event_table import EventTable  # Arrow, which a query does without

        return EncodedEvents([Segment.of(events, EventTable.of(events))])

    def append_new(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        from strop_streams.shares import fills_memory, is_crowded

        if beginning := self._log.beginning(PARTITION)[0]:
            from strop_streams.checkpoints.ids import SealedIds

            if beginning not in self._sealed_ids:
                self._sealed_ids = {beginning: SealedIds(self._log)}
            events = self._sealed_ids[beginning].unknown(events)
        appended = self._log.append_new(events)
        has_crowd = (self._pipeline and self._pipeline.is_crowded) or is_crowded(appended)
        # A crowded store folds faster in long batches.
        if appended and has_crowd and not fills_memory(self._log.unread(), self.settings.state_memory_mb * 2**20):
            self._folds_as_it_appends = True
        else:
            self._folds_as_it_appends = bool(appended) and self.fold_next(wait=False, in_bulk=True)
            self._log.forget_unread()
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
        self._is_following = True
        while not stop.is_set():
            for _, _, stalled_seconds in self._until_learned(None):
                if stop.is_set():
                    return
                if not self.fold_next(wait=stalled_seconds > _SERVER_PATIENCE_SECONDS):
                    stop.wait(_POLL_SECONDS)
            stop.wait(_POLL_SECONDS)

    def fold_next(self, wait: bool, flush_at: int | None = None, in_bulk: bool = False) -> bool:
        """Fold one batch and commit what is due. False if there was none, or another process holds the lease."""
        with self._lease.held(wait) as is_held, self._folding:
            if not is_held:
                return False
            seals = self._log.seals()
            pipeline = self._pipeline if self._pipeline and seals == self._seals else self._new_pipeline()
            # If this fails halfway, the next call starts again from the snapshot.
            self._pipeline, self._seals = None, seals
            has_folded = pipeline.fold_next(PARTITION, self._log.ends()[PARTITION])
            if self._log.seals() != seals:
                # The batch may lack events that a new checkpoint has taken.
                return True
            pipeline.commit(not has_folded, in_bulk)
            if flush_at is not None and pipeline.resume(PARTITION).offset >= flush_at:
                pipeline.flush()
            self._pipeline = pipeline
            return has_folded

    def rebuild(self, on_progress: OnProgress | None = None) -> None:
        """Other processes go on with the present tables meanwhile."""
        with self.maintenance():
            self._lease.release()
            build_tables(self._log, new := self._tables.with_suffix(".new"), self.settings.state_memory_mb, on_progress)
            self._rebuilt = new
            self.refresh()

    @contextmanager
    def maintenance(self) -> Iterator[None]:
        lock = FileLock(self.settings.home / "maintenance.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            logger.warning("waiting for a rebuild, an erasure or retention to end")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def purge(self) -> None:
        tables.remove_leftovers(self.settings.home)
        self._log.file.purge()

    def close(self) -> None:
        self._lease.release()
        self._log.close()

    def _new_pipeline(self) -> "Pipeline":
        from strop_streams.pipeline import Pipeline  # River and Arrow, which a query does without

        return Pipeline(self._log, self._database, self._log.mark_learned, self.settings.state_memory_mb)

    @contextmanager
    def _private_copy(self) -> Iterator[tuple[Path, Database]]:
        with ExitStack() as stack:
            with self._lease.held():
                self._close_database()
                folder = stack.enter_context(tables.linked_copy(self._tables))
            self._lease.release()
            self._copy = stack.enter_context(closing(Database.embedded(folder)))
            stack.callback(setattr, self, "_copy", None)
            yield folder, self._copy

    def _spool(self, lines: Callable[[], Iterator[bytes]], result: IO[bytes]) -> bool:
        """False if the query was cancelled, or a command's result is too large to hold."""
        cancellations, most = self._cancellations, _SERVED_BYTES if self._is_following else _HELD_BYTES
        try:
            with closing(cast(Generator[bytes], lines())) as stream:
                for line in stream:
                    if (most := most - result.write(line)) < 0 and self._is_following:
                        raise Refused(f"the result is over {_SERVED_BYTES >> 30} GB: run it on the server's machine")
                    if most < 0:
                        return False
        except StropError:
            if cancellations == self._cancellations:
                raise
            return False
        return True

    def _cancel_queries(self) -> None:
        """Those that a user typed. Strop's own are short."""
        self._cancellations += 1
        with suppress(StropError):
            self._database.execute("KILL QUERY WHERE Settings['readonly'] = '1'")

    def _open_database(self) -> None:
        if self._rebuilt:
            self._swap_tables(self._rebuilt)
        try:
            saved = self._saved_offset()
            if broken := tables_with_broken_parts(self._database):
                logger.warning("files of %s are damaged; making the tables again from the log", ", ".join(broken))
                self._database.close()
                build_tables(self._log, mended := self._tables.with_suffix(".mended"), self.settings.state_memory_mb)
                self._swap_tables(mended)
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

    def _swap_tables(self, new: Path) -> None:
        self._pipeline, self._rebuilt = None, None
        tables.remove(self._tables)
        new.rename(self._tables)

    def _close_database(self) -> None:
        try:
            if self._pipeline and self._seals == self._log.seals():
                self._pipeline.checkpoint()
            delete_replaced_parts(self._database)
        except StropError as error:
            logger.warning("no snapshot was saved, so the next command folds more: %s", error)
            self._pipeline = None
        finally:
            self._database.close()
