"""Opens the store that the environment names."""

from strop_schemas.errors import StropError
from strop_streams.base_store import OnProgress, Store
from strop_streams.log import Log
from strop_streams.settings import Settings

__all__ = ["OnProgress", "Store", "open_log", "open_store"]


def open_store(settings: Settings | None = None) -> Store:
    """Kafka and ClickHouse if they are set, else the embedded store."""
    settings = settings or Settings.from_environment()
    if bool(settings.kafka) != bool(settings.clickhouse):
        raise StropError("set both STROP_KAFKA and STROP_CLICKHOUSE, or neither for the embedded store")
    if settings.kafka:
        from strop_streams.kafka.store import KafkaStore

        return KafkaStore(settings)
    from strop_streams.embedded.store import EmbeddedStore

    return EmbeddedStore(settings)


def open_log(settings: Settings) -> Log:
    """The log alone, for an auditor who has no access to ClickHouse."""
    if settings.kafka:
        from strop_streams.kafka.log import KafkaLog

        return KafkaLog(settings)
    from strop_streams.embedded.log import SqliteLog

    return SqliteLog(settings.home)
