"""One module for each group of commands, with a Typer `app`. Heavy imports go inside the commands, for `--help`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from strop_streams.store import Store

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AgentFilter = Annotated[str | None, typer.Option("--agent", help="Only this agent.")]
AgentName = Annotated[str | None, typer.Option("--agent", help="The agent; needless if the store has only one.")]


@contextmanager
def current_store() -> Iterator["Store"]:
    """The store that the environment names, with the embedded log folded up to now."""
    from strop_streams.store import open_store

    with open_store() as store:
        store.refresh()
        yield store


def the_agent(store: "Store", name: str | None) -> str:
    """The agent that was named, or else the store's only one."""
    from strop_schemas.errors import StropError

    if name:
        return name
    agents = [row["agent"] for row in store.query("SELECT agent FROM policies ORDER BY agent LIMIT 6")]
    if len(agents) != 1:
        known = f": {', '.join(agents[:5])}{', ...' * (len(agents) > 5)}" if agents else ""
        raise StropError(f"name the agent with --agent{known}")
    return str(agents[0])
