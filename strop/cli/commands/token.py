"""`strop token`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from strop.app.roles import Role
from strop.cli.commands import AsJson
from strop.cli.terminal import print_json, print_table, say, warn

if TYPE_CHECKING:
    from strop.server.tokens import Tokens

app = typer.Typer(name="token", help="Tokens for the HTTP API and the dashboard.", no_args_is_help=True)


def _tokens() -> "Tokens":
    from strop.server.tokens import Tokens
    from strop_streams.settings import Settings

    return Tokens(Settings.from_environment().home)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what holds it. An operator's events carry this name.")],
    role: Annotated[Role, typer.Option(help="Reporters post runs, viewers read, and operators also steer.")],
    agents: Annotated[
        list[str] | None, typer.Option("--agent", help="Good for this agent only; * is any text. Repeat it for more.")
    ] = None,
) -> None:
    """Print a new token."""
    say(_tokens().create(name, role, agents or ()))
    warn("Keep this token: only its hash is stored, so it cannot be shown again.")


@app.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """Show each token's name, role and agents."""
    rows: list[dict[str, Any]] = [
        {"name": it.name, "role": it.role, "created": it.created.isoformat(), "agents": it.agents or ("*",)}
        for it in _tokens().all()
    ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), [list((row | {"agents": ", ".join(row["agents"])}).values()) for row in rows])
    else:
        say("No tokens yet: `strop token create NAME --role ROLE` makes one.")


@app.command()
def revoke(name: str) -> None:
    """End a token. A running server refuses it from its next request."""
    _tokens().revoke(name)
    say(f"Revoked {name}.")
