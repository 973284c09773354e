"""The link to Kafka. It needs no ClickHouse and signs nothing."""

from collections.abc import Iterator

from strop.client.packing import unpack
from strop_schemas.decision import Decision
from strop_streams.kafka.log import KafkaLog
from strop_streams.log import Positions
from strop_streams.settings import Settings

_WAIT_SECONDS = 2


class KafkaLink:
    def __init__(self, settings: Settings) -> None:
        self._log = KafkaLog(settings, with_arrow=False)

    def send(self, lines: bytes) -> list[str]:
        self._log.append(unpack(lines))
        return []

    def follow(self, agent: str) -> Iterator[list[Decision]]:
        position: Positions = {}
        wait = 0
        while True:
            for page, after in self._log.read_decisions(position, agent, wait):
                position = after
                # A page is empty when it held only other agents' decisions, which says nothing of what is left.
                if page:
                    yield page
            yield []
            wait = _WAIT_SECONDS

    def close(self) -> None:
        self._log.close()
