"""Blocking calls into aiokafka, which runs on a thread of its own."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from aiokafka.errors import KafkaConnectionError, KafkaError

from strop_schemas.errors import StropError, Unreachable
from strop_streams.settings import Settings

Result = TypeVar("Result")

TIMEOUT_SECONDS = 30

# It logs every failed attempt. Strop says once, in one line, that Kafka is away.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL + 1)


def client_options(settings: Settings) -> dict[str, Any]:
    """What every producer, consumer and admin client connects with."""
    return {"bootstrap_servers": (settings.kafka or "").split(","), "client_id": "strop"}


class Connection:
    def __init__(self, settings: Settings) -> None:
        self._address = settings.kafka
        self._loop = asyncio.new_event_loop()
        self._closers: list[Callable[[], Awaitable[None]]] = []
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
            raise Unreachable(f"Kafka at {self._address} does not answer") from None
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

    def close(self) -> None:
        async def stop_all() -> None:
            await asyncio.gather(*(close() for close in self._closers), return_exceptions=True)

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
