"""Opens the history that an audit is to read."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from strop_schemas.errors import StropError
from strop_streams.audit.export_file import ExportedHistory
from strop_streams.audit.history import History, StoredHistory
from strop_streams.embedded.log import SqliteLog
from strop_streams.log import Log
from strop_streams.settings import Settings


def open_log(settings: Settings) -> Log:
    """The store's log alone, without the cost of loading a ClickHouse client."""
    if not settings.kafka:
        if settings.clickhouse:
            raise StropError("STROP_CLICKHOUSE is set without STROP_KAFKA")
        return SqliteLog(settings.home)
    from strop_streams.kafka.log import KafkaLog

    log = KafkaLog(settings)
    try:
        log.require_first_key()
    except StropError:
        log.close()
        raise
    return log


@contextmanager
def open_history(settings: Settings, export: Path | None) -> Iterator[History]:
    """An export if one is given, and then nothing else is touched. Otherwise the store."""
    with ExitStack() as stack:
        history = ExportedHistory(export) if export else StoredHistory(stack.enter_context(closing(open_log(settings))))
        stack.callback(history.ledger.close)
        yield history
