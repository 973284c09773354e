"""`strop backup` and `strop restore`."""

from pathlib import Path
from typing import Annotated

import typer

from strop.cli.local_store import existing_settings
from strop.cli.output.replay import print_verdict
from strop.cli.terminal import say
from strop_schemas.errors import StropError

app = typer.Typer()


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="The file to write.")]) -> None:
    """Save the store's events and decisions in one file. The store may stay in use."""
    from contextlib import closing

    from strop_streams.backup import back_up
    from strop_streams.store import open_log

    with closing(open_log(existing_settings())) as log:
        back_up(log, file)
    say(f"Saved {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup or an export.")],
    replace: Annotated[bool, typer.Option("--replace", help="Give up what the embedded store holds now.")] = False,
) -> None:
    """Make the store again from a backup. It must give the same decisions."""
    from strop_streams.audit.restoring import Restore
    from strop_streams.backup import is_log_copy, restore_export, restore_log
    from strop_streams.embedded.log_file import LOG_NAME
    from strop_streams.settings import Settings
    from strop_streams.store import open_store

    settings = Settings.from_environment()
    place = f"the topics of {settings.topic_prefix}" if settings.kafka else settings.home
    if not is_log_copy(file):
        if replace:
            raise StropError("an export replaces nothing: restore it under a new STROP_HOME or STROP_TOPIC_PREFIX")
        if not (export := Restore.of(file)):
            raise StropError(f"{file} is neither a backup nor an export")
        with open_store(settings) as store:
            restore_export(export, store)
        say(f"Restored {file} into {place}, with the same decisions.")
        return
    if settings.kafka:
        raise StropError(f"{file} is of an embedded store: restore it into a STROP_HOME, and export that for Kafka")
    if (settings.home / LOG_NAME).exists() and not replace:
        raise StropError(f"{place} holds a store: add --replace to give that up, or name another STROP_HOME")
    verdict = restore_log(file, settings)
    with open_store(settings) as store:
        store.refresh()
    say(f"Restored {file} into {place}.")
    print_verdict(verdict)
    raise typer.Exit(0 if verdict.verified else 1)
