"""One module for each group of commands, with a Typer `app`. Heavy imports go inside the commands, for `--help`.

This one holds the options that mean the same in every command.
"""

from typing import Annotated

import typer


def _not_empty(name: str | None) -> str | None:
    """An unset shell variable must not come to mean every agent."""
    if name == "":
        raise typer.BadParameter("the name is empty")
    return name


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AgentFilter = Annotated[str | None, typer.Option("--agent", callback=_not_empty, help="Only this agent.")]
AgentName = Annotated[
    str | None, typer.Option("--agent", callback=_not_empty, help="The agent; needless if the store has only one.")
]
Note = Annotated[str | None, typer.Option("--note", help="Why, for the record.")]


def refuse_early_options(context: typer.Context, *options: object) -> None:
    """Refuse options that are given before a subcommand, which would silently ignore them."""
    if context.invoked_subcommand and any(options):
        raise typer.BadParameter(f"options go after `{context.invoked_subcommand}`")
