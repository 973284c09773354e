"""What holds for every command: its place in the help, the check of its arguments, and how it ends."""

import errno
import os
from typing import Any

import typer
from typer.core import TyperGroup

from strop.cli.terminal import until_output_closes, warn
from strop.connections.opening import server_url
from strop.formats import quoted
from strop_schemas.errors import StropError

INTERRUPTED = 130

SECTIONS = {
    "Start here": ("ingest", "status", "serve", "sql", "mcp"),
    "Find what fails": ("regressions", "patterns", "flaky", "quarantine", "compare", "convergence", "mark"),
    "Choose strategies": ("experiment", "proposals", "approve", "reject", "rollback", "recommend", "train"),
    "Steer agents": ("policy", "cycle", "lessons", "brief"),
    "Audit decisions": ("explain", "replay", "diff", "export"),
    "Operate": ("worker", "doctor", "backup", "restore", "rebuild", "prune", "erase", "token", "keys"),
}
# These work on the store's own files or servers, so they cannot go through STROP_URL.
LOCAL_ONLY = ("worker", "backup", "restore", "rebuild", "prune", "token", "keys")


class RootCommand(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        _summarise(self)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        placed = {name for names in SECTIONS.values() for name in names}
        width = max(map(len, self.commands))
        for title, names in (SECTIONS | {"Other": tuple(sorted(self.commands.keys() - placed))}).items():
            if names := tuple(it for it in names if it in self.commands):
                with formatter.section(title):
                    formatter.write_dl([(name.ljust(width), self.commands[name].short_help) for name in names])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for argument in args:
            _check_is_text(argument)
        with until_output_closes():
            return super().parse_args(ctx, args)
        # The reader of --help has left.
        raise typer.Exit

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in LOCAL_ONLY and "--help" not in args and server_url():
            raise StropError(
                f"`strop {args[0]}` cannot go through a server: run it beside the store, without STROP_URL"
            )
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            warn("strop: interrupted")
            raise typer.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            # Not standard output, which `terminal` looks after. Typer would exit 1, as for a finding, and say nothing.
            raise StropError(os.strerror(errno.EPIPE)) from None


def _summarise(group: TyperGroup) -> None:
    """A list of commands shows the first sentence of each, never cut short."""
    for command in group.commands.values():
        command.short_help = command.get_short_help_str(limit=1_000)
        if isinstance(command, TyperGroup):
            _summarise(command)


def _check_is_text(argument: str) -> None:
    """Only the name of a file may hold any bytes."""
    try:
        argument.encode()
    except UnicodeEncodeError:
        if not os.path.lexists(argument):
            shown = os.fsencode(argument).decode(errors="replace")
            raise StropError(f"the argument {quoted(shown)} is not UTF-8 text") from None
