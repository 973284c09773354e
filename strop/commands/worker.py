"""`strop worker`."""

import logging
import signal
import threading

import typer

app = typer.Typer()


@app.command()
def worker() -> None:
    """Fold events as they come, until SIGTERM or Ctrl-C. On Kafka, any number of workers share the partitions."""
    from strop_streams.embedded.store import EmbeddedStore
    from strop_streams.kafka.store import KafkaStore
    from strop_streams.store import open_store

    logging.getLogger("strop_streams").setLevel(logging.INFO)
    with open_store() as store:
        if isinstance(store, KafkaStore):
            from strop_streams.kafka.worker import run_worker

            run_worker(store)
        elif isinstance(store, EmbeddedStore):
            stop = threading.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: stop.set())
            store.follow(stop)
