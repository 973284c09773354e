"""`strop replay`."""

from typing import Annotated

import typer

from strop.formats import counted
from strop.terminal import progress, say

app = typer.Typer()


@app.command()
def replay(verify: Annotated[bool, typer.Option("--verify", help="Compare with the recorded decisions.")]) -> None:
    """Fold the log again."""
    from strop_streams import replay
    from strop_streams.store import open_store

    with open_store() as store, progress("Replaying", sum(store.log.ends().values())) as advance:
        verdict = replay.verify(store.log, advance)
    if verdict.differences:
        say(verdict.differences[0])
        raise typer.Exit(1)
    say(f"Verified: {counted(verdict.events, 'event')} lead to the {counted(verdict.decisions, 'decision')} recorded.")
