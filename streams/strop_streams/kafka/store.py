"""The store on Kafka and a ClickHouse server. Workers do the folding."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING

from strop_schemas.errors import Unreachable
from strop_schemas.events import AnyEvent
from strop_streams.base_store import OnProgress, Store
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import migrate
from strop_streams.settings import Settings

if TYPE_CHECKING:
    from strop_streams.kafka.log import KafkaLog
    from strop_streams.kafka.stored_events import StoredEvents

# Longer than workers take to notice that one has died, and to take over its partitions.
_PATIENCE_SECONDS = 120
_LAG_SECONDS = 3


class KafkaStore(Store):
    """Connects to each server when it is first needed, so a query works while Kafka is away."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._database = Database.server(settings)
        self._is_migrated = False
        self._log: KafkaLog | None = None
        self._stored: StoredEvents | None = None
        self._lag: Future[int] | None = None
        self._connecting, self._appending, self._measuring = threading.Lock(), threading.Lock(), threading.Lock()

    @property
    def log(self) -> "KafkaLog":
        from strop_streams.kafka.log import KafkaLog

        with self._connecting:
            self._log = self._log or KafkaLog(self.settings)
        return self._log

    @contextmanager
    def database(self) -> Iterator[Database]:
        if not self._is_migrated:
            migrate(self._database)
            self._is_migrated = True
        yield self._database

    def append_new(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        from strop_streams.kafka.stored_events import StoredEvents

        with self._appending, self.database() as database:
            self._stored = self._stored or StoredEvents(self.log, database)
            return self._stored.append_new(events)

    def learn(self, on_progress: OnProgress | None = None) -> None:
        for _, left, stalled_seconds in self._until_learned(on_progress):
            if stalled_seconds > _PATIENCE_SECONDS:
                raise Unreachable(
                    f"{left:,} events are safe in Kafka, but no worker has learned any for {_PATIENCE_SECONDS} seconds:"
                    " is `strop worker` running?"
                )
            time.sleep(0.1)

    def lag(self) -> int:
        """It gives up early, since queries work while Kafka is away."""
        with self._measuring:
            if not self._lag or self._lag.done():
                self._lag = Future()
                threading.Thread(target=self._measure_lag, args=[self._lag], name="strop-lag", daemon=True).start()
            measurement = self._lag
        try:
            return measurement.result(_LAG_SECONDS)
        except TimeoutError:
            raise Unreachable(f"Kafka at {self.settings.kafka} does not answer") from None

    def rebuild(self, on_progress: OnProgress | None = None) -> None:
        from strop_streams.kafka.rebuild import rebuild_on_kafka

        rebuild_on_kafka(self.log, self._database, self.settings, on_progress)

    def purge(self) -> None:
        # An erasure that was killed after writing its checkpoints finds nothing left to seal when it is run again.
        self.log.delete_sealed()

    def refresh(self) -> None:
        pass

    def close(self) -> None:
        if self._log:
            self._log.close()
        self._database.close()

    def _measure_lag(self, measurement: Future[int]) -> None:
        try:
            measurement.set_result(super().lag())
        except Exception as error:
            measurement.set_exception(error)
