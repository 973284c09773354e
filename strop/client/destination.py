"""Where a client's events go and its decisions come from."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from random import SystemRandom
from typing import TYPE_CHECKING, Protocol, Self

from strop_schemas.errors import StropError
from strop_streams.settings import Settings

if TYPE_CHECKING:
    from strop_schemas.decision import Decision

_LONGEST_PAUSE_SECONDS = 5.0


class Link(Protocol):
    """One thread's connection. A call that fails raises StropError, and the link is then closed."""

    def send(self, lines: bytes) -> list[str]:
        """Returns once these events, as JSON Lines, are durable, with the cause of each that was rejected there."""

    def follow(self, agent: str) -> Iterator[list["Decision"]]:
        """The agent's decisions from its first, without end. An empty page says that there are no more for now."""

    def close(self) -> None: ...


def pause_after(failures: int) -> float:
    """Seconds until the next attempt. The jitter keeps a fleet from coming back all at once."""
    return min(_LONGEST_PAUSE_SECONDS, 0.1 * 2.0 ** min(failures, 10)) * SystemRandom().uniform(0.5, 1)


def digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


@dataclass(frozen=True)
class Destination:
    """A server if `url` is set, else Kafka if the settings name it, else the embedded log."""

    settings: Settings
    url: str | None = field(repr=False)
    token: str | None = field(repr=False)

    @classmethod
    def chosen(cls, url: str | None, token: str | None, kafka: str | None, home: str | Path | None) -> Self:
        """Arguments win over the environment. An operator's key is left behind, even if the environment has one."""
        settings = Settings.from_environment()
        home = Path(home or settings.home).expanduser().absolute()
        settings = replace(settings, home=home, kafka=kafka or settings.kafka, operator_key=None)
        url = url or ("" if kafka else os.environ.get("STROP_URL", ""))
        token = token or os.environ.get("STROP_TOKEN", "")
        return cls(settings, url.strip().rstrip("/") or None, token.strip() or None)

    @property
    def folder(self) -> Path:
        """Holds the spool and the last known decisions, apart from those of any other destination."""
        on_kafka = self.settings.kafka and f"{self.settings.kafka}/{self.settings.topic_prefix}"
        # A token for some agents only has a middle part that stands for them. It could not deliver others' runs.
        scope = re.fullmatch(r"strop(_\w+)_\w+", self.token or "")
        address = self.url + (scope[1] if scope else "") if self.url else on_kafka
        return self.settings.home / "client" / (digest(address) if address else "embedded")

    def connector(self) -> Callable[[], Link]:
        """Loads the transport and checks its settings, without connecting. Raises StropError."""
        if self.url:
            from strop.client.http_link import HttpLink
            from strop.http_client import check_address

            check_address(self.url, self.token)
            return partial(HttpLink, self.url, self.token)
        extra = "kafka" if self.settings.kafka else "embedded"
        try:
            return self._direct_connector()
        except ModuleNotFoundError as error:
            needs = f"set STROP_URL to a `strop serve`, or install strop-client[{extra}]"
            raise StropError(f"{error.name} is missing, so the {extra} log is out of reach: {needs}") from None

    def _direct_connector(self) -> Callable[[], Link]:
        if self.settings.kafka:
            from strop.client.kafka_link import KafkaLink
            from strop_streams.kafka.connection import client_options

            client_options(self.settings)
            return partial(KafkaLink, self.settings)
        from strop.client.embedded_link import EmbeddedLink

        return partial(EmbeddedLink, self.settings.home)
