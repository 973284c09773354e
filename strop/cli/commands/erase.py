"""`strop erase` and `strop prune`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from strop.cli.calling import connected
from strop.cli.commands import AsJson
from strop.cli.local_store import existing_settings
from strop.cli.terminal import print_json, say, warn
from strop.formats import counted, one_line
from strop_schemas import limits
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop.app.erasure import Erased

app = typer.Typer()

_SHOWN = 20


@app.command()
def erase(
    context: Annotated[str | None, typer.Option(metavar="KEY=VALUE", help="The runs with this context.")] = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="One run.")] = None,
    key: Annotated[str | None, typer.Option(help="The runs with this sticky key.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's runs; alone, all of them.")] = None,
    note: Annotated[str | None, typer.Option(help="For the record, such as a ticket's number.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be erased.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove what some runs said, for good. Counts, decisions and strategies stand.

    Exits 1 if no run matched, and some have the value in another case or under another key.
    """
    from strop.app.erasure import erase_runs

    fields = {"context": context, "run_id": run, "sticky_key": key, "agent": agent, "note": note}
    with connected() as connection:
        if dry_run or not yes:
            preview = connection.call(erase_runs, **fields, dry_run=True)
            if dry_run:
                print_json(preview) if as_json else say(_in_words(preview, "Would erase"))
                return
            if preview.agents or preview.rejected:
                warn(_in_words(preview, "This will erase"))
                if not sys.stdin.isatty():
                    raise StropError("nothing was erased: add --yes to go ahead")
                if not typer.confirm("It cannot be undone. Go ahead?", err=True):
                    raise StropError("nothing was erased")
        erased = connection.call(erase_runs, **fields)
    print_json(erased) if as_json else _print_outcome(erased)
    if erased.similar and not any(it.runs for it in erased.agents):
        raise typer.Exit(1)


def _print_outcome(erased: "Erased") -> None:
    finished = erased.changed and not (erased.agents or erased.rejected)
    say("Finished an erasure that was interrupted." if finished else _in_words(erased, "Erased"))
    for decision in erased.decisions:
        if decision.kind != "runs_erased":
            say(f"  {one_line(decision.agent)}: {decision.summary}")
    if erased.gone_by:
        say(f"Kafka serves the old records no more, and will have deleted them by {erased.gone_by:%Y-%m-%d %H:%M} UTC.")
    if erased.changed:
        say("Earlier backups and exports, and what clients have yet to send, are out of reach.")


@app.command()
def prune(
    days: Annotated[
        int | None, typer.Option(min=0, max=36_500, help="Keep this many days. The default is STROP_RETENTION_DAYS.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Remove the runs that were logged too long ago. Decisions and what was learned stay."""
    from dataclasses import asdict
    from datetime import UTC, datetime, timedelta

    from strop_streams.deletion import retention
    from strop_streams.store import open_store

    settings = existing_settings()
    if days is None and not (days := settings.retention_days):
        raise StropError("give --days, or set STROP_RETENTION_DAYS")
    with open_store(settings) as store:
        pruned = retention.prune(store, datetime.now(UTC) - timedelta(days=days))
    if as_json:
        print_json(asdict(pruned))
    else:
        say(f"Removed {counted(pruned.runs, 'run')} logged before {pruned.before:%Y-%m-%d %H:%M} UTC.")


def _in_words(erased: "Erased", verb: str) -> str:
    runs = counted(sum(it.runs for it in erased.agents), "run")
    lines = [f"{verb} the errors, context and names of {runs}, and {counted(erased.rejected, 'rejected event')}."]
    if not (erased.agents or erased.rejected):
        lines = ["Nothing in the store matches."]
    for it in erased.agents[:_SHOWN]:
        lines.append(f"  {one_line(it.agent)}: {counted(it.runs, 'run') if it.runs else 'mentions of the value'}")
    if len(erased.agents) > _SHOWN:
        lines.append(f"  and {len(erased.agents) - _SHOWN:,} more: see --dry-run --json")
    if erased.similar:
        lines.append("These runs stay. If they are the same customer's, erase them too:")
    for pair, count in list(erased.similar.items())[:_SHOWN]:
        lines.append(f"  {counted(count, 'run')}: --context {shlex.quote(one_line(pair, 2 * limits.TEXT_CHARS))}")
    if len(erased.similar) > _SHOWN:
        lines.append(f"  and {len(erased.similar) - _SHOWN:,} more: see --dry-run --json")
    return "\n".join(lines)
