"""`strop diff`."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from strop.auditing import (
    MOMENTS,
    ExportFile,
    auditing,
    entry_in_words,
    print_json_list,
    require_agent,
    stop_if_damaged,
)
from strop.cli.commands import AgentFilter, AsJson
from strop.cli.terminal import say
from strop.formats import one_line

if TYPE_CHECKING:
    from strop_streams.audit.states import Change

app = typer.Typer()


@app.command()
def diff(
    start: Annotated[str, typer.Argument(metavar="FROM", help=f"One of: {MOMENTS}.")],
    end: Annotated[str, typer.Argument(metavar="TO", help="Likewise.")],
    export: ExportFile = None,
    agent: AgentFilter = None,
    as_json: AsJson = False,
) -> None:
    """List what changed between two moments. That covers strategies, lessons, quarantines and policy."""
    from strop_streams.audit.moments import parse_moment
    from strop_streams.audit.states import changes

    with auditing(export) as audit:
        require_agent(audit, agent)
        moments = parse_moment(start, audit.history), parse_moment(end, audit.history)
        found = changes(audit, *moments, [agent] if agent else [])
        if as_json:
            print_json_list(found)
        else:
            name = None
            for name, own in groupby(found, key=lambda change: change.agent):
                say(one_line(name))
                for change in own:
                    say(f"  {_line(change)}")
            if name is None:
                say("Nothing changed.")
        stop_if_damaged(audit)


def _line(change: "Change") -> str:
    entry = f"{change.topic}: {one_line(change.name)}"
    if change.before is not None and change.after is not None:
        return f"~ {entry}: {entry_in_words(change.before)} -> {entry_in_words(change.after)}"
    sign, value = ("+", change.after) if change.before is None else ("-", change.before)
    return f"{sign} {entry}" + ("" if value is True else f" = {entry_in_words(value)}")
