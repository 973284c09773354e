"""Blocking calls into aiokafka, which runs on a thread of its own."""

import asyncio
import logging
import re
import ssl
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from aiokafka.errors import KafkaConnectionError, KafkaError

from strop_schemas.errors import StropError, Unreachable
from strop_streams.kafka.oauth import token_provider
from strop_streams.settings import Settings

Result = TypeVar("Result")

TIMEOUT_SECONDS = 30
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")

# It logs every failed attempt. Strop says once, in one line, that Kafka is away.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL + 1)


def client_options(settings: Settings) -> dict[str, Any]:
    """What every producer, consumer and admin client connects with. A password implies TLS unless told otherwise."""
    has_tls_files = settings.kafka_ca or settings.kafka_certificate
    has_token = settings.kafka_token_url or settings.kafka_token_file
    implied = "SASL_SSL" if settings.kafka_user or has_token else "SSL" if has_tls_files else "PLAINTEXT"
    protocol = (settings.kafka_protocol or implied).upper()
    mechanism = "OAUTHBEARER" if has_token else settings.kafka_mechanism.upper()
    if protocol not in _PROTOCOLS:
        raise StropError(f"STROP_KAFKA_PROTOCOL must be one of {', '.join(_PROTOCOLS)}")
    servers = (settings.kafka or "").replace(" ", "").split(",")
    if any(re.search("[/@]", server) for server in servers):
        raise StropError("STROP_KAFKA must be HOST:PORT, or several with commas between them")
    options: dict[str, Any] = {"bootstrap_servers": servers, "client_id": "strop", "security_protocol": protocol}
    if protocol.endswith("SSL"):
        try:
            options["ssl_context"] = context = ssl.create_default_context(cafile=settings.kafka_ca)
            if settings.kafka_certificate:
                context.load_cert_chain(settings.kafka_certificate, settings.kafka_certificate_key)
        except OSError as error:
            raise StropError(f"cannot load STROP_KAFKA_CA or STROP_KAFKA_CERTIFICATE: {error}") from None
    if protocol.startswith("SASL"):
        if mechanism not in _MECHANISMS:
            raise StropError(f"STROP_KAFKA_MECHANISM must be one of {', '.join(_MECHANISMS)}")
        options["sasl_mechanism"] = mechanism
        if mechanism == "OAUTHBEARER":
            return options | {"sasl_oauth_token_provider": token_provider(settings)}
        if not (settings.kafka_user and settings.kafka_password):
            raise StropError(f"{protocol} needs STROP_KAFKA_USER and STROP_KAFKA_PASSWORD")
        options["sasl_plain_username"], options["sasl_plain_password"] = settings.kafka_user, settings.kafka_password
    return options


class Connection:
    def __init__(self, settings: Settings) -> None:
        self._address = settings.kafka
        options = client_options(settings)
        # aiokafka reports a failed handshake as a failure to connect, so a token's trouble is looked for first.
        self._is_secured = options["security_protocol"] != "PLAINTEXT"
        if tokens := options.get("sasl_oauth_token_provider"):
            tokens.current()
        self._loop = asyncio.new_event_loop()
        self._closers: list[Callable[[], Awaitable[None]]] = []
        self._retiring: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(target=self._loop.run_forever, name="strop-kafka", daemon=True)
        self._thread.start()

    @property
    def is_open(self) -> bool:
        return self._thread.is_alive()

    def call(self, work: Coroutine[Any, Any, Result], timeout: float = TIMEOUT_SECONDS) -> Result:
        """Raises Unreachable if trying again may help, and StropError if Kafka refused."""
        try:
            return asyncio.run_coroutine_threadsafe(asyncio.wait_for(work, timeout), self._loop).result()
        except (TimeoutError, KafkaConnectionError, OSError):
            or_refuses = ", or does not accept these TLS and SASL settings" * self._is_secured
            raise Unreachable(f"Kafka at {self._address} does not answer{or_refuses}") from None
        except KafkaError as error:
            raise (Unreachable if error.retriable else StropError)(f"Kafka at {self._address}: {error}") from None
        except ValueError as error:
            raise StropError(f"Kafka at {self._address}: {error}") from None

    def ask(self, question: Callable[[], Awaitable[Result]]) -> Result:
        """Like `call`, but asks again while the cluster is electing a leader or a coordinator."""

        async def answered() -> Result:
            while True:
                try:
                    return await question()
                except KafkaError as error:
                    if not error.retriable:
                        raise
                await asyncio.sleep(0.2)

        return self.call(answered())

    def start(self, create: Callable[[], Any]) -> Any:
        """A started aiokafka client, which is stopped with the connection."""

        async def started() -> Any:
            client = create()
            close = getattr(client, "stop", None) or client.close
            try:
                await client.start()
            except BaseException:
                await close()
                raise
            self._closers.append(close)
            return client

        return self.call(started())

    def retire(self, client: Any) -> None:
        """Stop a client in the background, once it has sent what it holds. Call it from within `call`."""
        self._closers.remove(client.stop)
        self._retiring.add(task := self._loop.create_task(client.stop()))
        task.add_done_callback(self._retiring.discard)

    def close(self) -> None:
        async def stop_all() -> None:
            await asyncio.gather(*(close() for close in self._closers), *self._retiring, return_exceptions=True)

        async def cancel_rest() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        # A producer never stops while it holds records for a broker that is away.
        with suppress(StropError):
            self.call(stop_all(), timeout=3)
        asyncio.run_coroutine_threadsafe(cancel_rest(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
