"""For commands that work on the store's own files or servers, or on an export."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

import typer

from strop.cli.calling import call
from strop.cli.terminal import progress
from strop.connections.opening import server_url

if TYPE_CHECKING:
    from strop.app.core import Operation
    from strop_streams.log import Log
    from strop_streams.settings import Settings

Out = TypeVar("Out")

ExportFile = Annotated[
    Path | None, typer.Argument(metavar="[EXPORT]", help="Read this export, gzipped or not, instead of the store.")
]


def existing_settings() -> "Settings":
    """The settings. Raises NotFound if there is no store yet, since an empty backup or export would mislead."""
    from strop.connections.local import is_absent, no_store
    from strop_streams.settings import Settings

    settings = Settings.from_environment()
    if is_absent(settings):
        raise no_store(settings.home)
    return settings


@contextmanager
def auditors_log() -> Iterator["Log | None"]:
    """The topics, if the environment names Kafka and nothing else: an auditor needs no access to ClickHouse."""
    settings = None if server_url() else existing_settings()
    if settings is None or settings.clickhouse or not settings.kafka:
        yield None
        return
    from strop_streams.store import open_log

    with closing(open_log(settings)) as log:
        yield log


def replayed(operation: "Operation[Any, Out]", export: Path | None, **fields: Any) -> Out:
    """Put a question of `strop.app.audit` to an export if one is given, and otherwise to the store."""
    with nullcontext() if export else auditors_log() as log:
        if not (export or log):
            return call(operation, **fields)
        from strop_streams.audit.export_file import ExportedHistory
        from strop_streams.audit.history import StoredHistory
        from strop_streams.audit.replay import Audit
        from strop_streams.settings import Settings

        request = operation.request(fields)
        history = ExportedHistory(export) if export else StoredHistory(cast("Log", log))
        with progress("Replaying", history.size) as advance:
            settings = Settings.from_environment()
            audit = Audit(history, settings.state_memory_mb, on_progress=advance, source=export or settings)
            return cast(Out, request.answer(audit))
