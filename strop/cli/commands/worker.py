"""`strop worker`."""

import threading
from contextlib import ExitStack
from typing import Annotated

import typer

from strop.cli.stopping import stopped_by_signals

app = typer.Typer()


@app.command()
def worker(
    metrics_port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="Serve /metrics, /healthz and /readyz here.")
    ] = None,
    metrics_host: Annotated[str, typer.Option(help="The address for those, which need no token.")] = "127.0.0.1",
) -> None:
    """Fold events as they come, until SIGTERM or Ctrl-C. On Kafka, any number of workers share the partitions."""
    from strop.server.logs import configure_logs
    from strop.server.worker_monitoring import monitoring
    from strop_streams.embedded.store import EmbeddedStore
    from strop_streams.health import FOLD, watch_log
    from strop_streams.kafka.store import KafkaStore
    from strop_streams.store import open_store

    configure_logs()
    stop = threading.Event()
    with open_store() as store, ExitStack() as stack:
        stack.callback(stop.set)
        if metrics_port is not None:
            stack.enter_context(monitoring(metrics_host, metrics_port, [watch_log(store, stop), FOLD]))
        if isinstance(store, KafkaStore):
            from strop_streams.kafka.worker import run_worker

            run_worker(store)
        elif isinstance(store, EmbeddedStore):
            stack.enter_context(stopped_by_signals(stop))
            store.follow(stop)
