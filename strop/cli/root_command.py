"""What holds for every command: its place in the help, the check of its arguments, and how it ends."""

import errno
import os
import pkgutil
from functools import cached_property
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from strop.cli import commands as command_modules
from strop.cli.stopping import INTERRUPTED
from strop.cli.terminal import until_output_closes, warn
from strop.connections.opening import server_url
from strop.formats import quoted
from strop_schemas.errors import StropError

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


_MODULES = [module.name for module in pkgutil.iter_modules(command_modules.__path__)]


class RootCommand(TyperGroup):
    """Its commands are those of each module's `app` in `strop.cli.commands`. They load when they are asked for."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        del self.commands

    @cached_property
    def commands(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: command for module in _MODULES for name, command in _commands_in(module).items()}

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        """Most commands have the name of their module, so the others need not load."""
        return (cmd_name in _MODULES and _commands_in(cmd_name).get(cmd_name)) or self.commands.get(cmd_name)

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


def _commands_in(module: str) -> dict[str, Any]:
    parent = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
    parent.add_typer(import_module(f"{command_modules.__name__}.{module}").app)
    group = typer.main.get_group(parent)
    _summarise(group)
    return dict(group.commands)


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
