"""The `strop` command."""

import atexit
import gc
import io
import logging
import os
import sys
import threading
from importlib.util import find_spec
from typing import Annotated

import typer

from strop.cli.root_command import RootCommand
from strop.cli.terminal import until_output_closes, warn
from strop.connections.opening import server_url
from strop_schemas.errors import StropError

app = typer.Typer(
    help="Learn from the runs of AI agents: which strategy wins, what keeps failing, what to apply.",
    epilog="`strop COMMAND --help` says more. The store is at STROP_URL, or else in STROP_HOME, or ./.strop.",
    cls=RootCommand,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"strop {version('strop-client' if is_light_install() else 'strop')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    # These fold a whole history, whose live state each collection would search in vain. No one waits on their pauses.
    if context.invoked_subcommand in ("ingest", "replay", "rebuild"):
        gc.set_threshold(2_000_000)


def is_light_install() -> bool:
    return find_spec("strop_processors") is None


def _tune_collector() -> None:
    # A batch is many small objects and no cycles. Collecting every 700 objects would cost more than the fold.
    gc.set_threshold(200_000)
    # Nor is it worth freeing every agent one object at a time as the process ends.
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    """Exits 0 on success, 1 for a finding, and 2 for a wrong call or something that could not be read or reached."""
    _tune_collector()
    # numpy's matrices are small here, and each idle thread of its library would spin for a tenth of a second.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal or a pipe may be ASCII, or one of Windows' code pages.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="strop: %(message)s", level=logging.WARNING)
    # They log each failed request, which Strop reports in its own words.
    for name in ("clickhouse_connect", "urllib3.connectionpool"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        try:
            app(arguments, prog_name="strop")
        finally:
            if threading.active_count() == 1:
                # The store is closed. Freezing before chDB's exit hook spares it a search of every object.
                atexit.register(gc.freeze)
            with until_output_closes():
                sys.stdout.flush()
    except ModuleNotFoundError as error:
        if not is_light_install():
            raise
        warn(f"strop: this needs the full install, which has {error.name}{'' if server_url() else ', or STROP_URL'}")
        sys.exit(2)
    except (StropError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        warn(f"strop: {cause}")
        sys.exit(2)
