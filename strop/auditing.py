"""What `strop replay` and `strop diff` share."""

import json
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from strop.cli.terminal import progress, warn, write
from strop.formats import one_line, quoted
from strop.stores import settings_of_existing_store
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop_streams.audit.replay import Audit

ExportFile = Annotated[
    Path | None, typer.Argument(metavar="[EXPORT]", help="Read this export, gzipped or not, instead of the store.")
]
MOMENTS = "a time such as 2026-05-01T10:00Z, a decision's id or its start, `start` or `now`"


@contextmanager
def auditing(export: Path | None) -> Iterator["Audit"]:
    from strop_streams.audit.opening import open_history
    from strop_streams.audit.replay import Audit
    from strop_streams.settings import Settings

    settings = Settings.from_environment() if export else settings_of_existing_store()
    with open_history(settings, export) as history, progress("Replaying", history.size) as advance:
        yield Audit(history, settings.state_memory_mb, advance)


def require_agent(audit: "Audit", agent: str | None) -> None:
    """Or a misspelt name would get an answer such as "Nothing changed"."""
    history = audit.history
    if not agent or agent in history.ledger.last_seq:
        return
    is_known = any(event.agent == agent for batch, _ in history.batches() for event in batch.events)
    if not (is_known or history.damage):
        raise StropError(f"no agent is named {quoted(agent)}")


def stop_if_damaged(audit: "Audit") -> None:
    """An answer from part of a history must not pass for one from all of it."""
    if damage := [it.text for it in audit.history.damage] or audit.history.miscount:
        warn(f"This rests on a damaged history: {damage if isinstance(damage, str) else damage[0]}")
        raise typer.Exit(1)


def print_json_list(items: Iterable[Any]) -> None:
    """One item at a time, since there may be one for each of 100,000 agents."""
    import msgspec

    opening = "["
    for item in items:
        write(opening + "\n" + textwrap.indent(json.dumps(msgspec.to_builtins(item), indent=2), "  "))
        opening = ","
    write("[]\n" if opening == "[" else "\n]\n")


def entry_in_words(value: Any) -> str:
    """An entry of what stands, on one line."""
    if isinstance(value, dict):
        filled = {name: it for name, it in value.items() if it not in (None, {}, [])}
        if len(filled) == 1 and isinstance(only := next(iter(filled.values())), str):
            return one_line(only)
        return ", ".join(f"{name} {entry_in_words(it)}" for name, it in filled.items())
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
