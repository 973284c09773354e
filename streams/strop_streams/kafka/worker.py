"""The Faust worker. Any number of them share the partitions."""

import asyncio
import logging
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from strop_streams.kafka.faust_driver import WholeFetchApp
from strop_streams.kafka.fetch_handler import FetchHandler
from strop_streams.kafka.saved_admissions import saved_admissions
from strop_streams.kafka.store import KafkaStore

logger = logging.getLogger(__name__)

_HANDOVER_SECONDS = 20


def run_worker(store: KafkaStore) -> None:
    """Fold until SIGTERM or SIGINT, then save a snapshot. Any unexpected error ends the process, losing nothing."""
    for name in ("faust", "mode", WholeFetchApp.__module__):
        logging.getLogger(name).setLevel(logging.ERROR)
    check_fit_to_fold(store)
    store.log.pin_redaction()
    # One thread folds, so Faust's loop stays free for rebalances and signals.
    with ThreadPoolExecutor(1, "strop-fold") as thread, ThreadPoolExecutor(1, "strop-write") as writer:
        asyncio.run(_work(store, thread, writer))


def check_fit_to_fold(store: KafkaStore) -> None:
    """Raises StropError if folding now could lose history or contradict what was decided."""
    store.log.require_first_key()
    store.log.require_writable()
    store.log.require_unlimited_retention()
    with store.database() as database:
        saved_admissions(store.log, database)


async def _work(store: KafkaStore, thread: ThreadPoolExecutor, writer: ThreadPoolExecutor) -> None:
    settings, loop, stop = store.settings, asyncio.get_running_loop(), asyncio.Event()
    app = WholeFetchApp(settings)
    with store.database() as database:
        handler = FetchHandler(store.log, database, app, writer)

    @app.agent(app.topic(settings.events_topic, acks=False, key_serializer="raw", value_serializer="raw"))
    async def fold(stream: Any) -> None:
        async for event in stream.noack().events():
            if stop.is_set():
                continue
            try:
                # Shielded, because Faust cancels its agents in a rebalance and an error must not be lost.
                await asyncio.shield(loop.run_in_executor(thread, attempt, handler.take, event.message.value))
            finally:
                if app.failure:
                    stop.set()

    def attempt(step: Callable[..., None], *arguments: object) -> None:
        try:
            if not app.failure:
                step(*arguments)
        except Exception as error:
            # Faust would skip the fetch and carry on.
            app.failure = error

    async def hand_over(*_: Any, **__: Any) -> None:
        await asyncio.wait([loop.run_in_executor(thread, attempt, handler.checkpoint)], timeout=_HANDOVER_SECONDS)

    app.on_partitions_revoked.connect(hand_over)
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    await app.start()
    logger.info("folding %s from %s", settings.events_topic, settings.kafka)
    await app.wait(stop.wait())
    crash = app.crash_reason
    stop.set()
    handler.stopping.set()
    await loop.run_in_executor(thread, attempt, handler.checkpoint)
    await asyncio.wait([asyncio.ensure_future(app.stop())], timeout=_HANDOVER_SECONDS)
    if failure := app.failure or crash:
        raise failure
