"""`strop cycle`."""

import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from strop.cli.calling import connected
from strop.cli.commands import AgentFilter, AsJson
from strop.cli.output.cycles import print_cycles
from strop.cli.stopping import stopped_by_signals
from strop.cli.terminal import print_json, say, until_output_closes, warn, write
from strop.connections.opening import server_url
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop.app.cycles import Schedule

app = typer.Typer()


@app.command()
def cycle(
    agent: AgentFilter = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep closing cycles at each policy's interval.")] = False,
    last: Annotated[bool, typer.Option("--last", help="Only show the report of the last cycle.")] = False,
    new_baseline: Annotated[
        bool, typer.Option("--new-baseline", help="Measure later cycles against the runs that come next.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Close each agent's cycle now, and show its report."""
    from strop.app.cycles import close_cycles, list_cycles

    if watch + last + new_baseline > 1:
        raise StropError("give only one of --watch, --last and --new-baseline")
    if watch:
        _watch(agent, as_json)
        return
    with connected() as connection:
        if last:
            reports = connection.call_all(list_cycles, agent=agent, last=True)
        else:
            reports = connection.call(close_cycles, agent=agent, new_baseline=new_baseline).cycles
    if as_json:
        print_json(reports)
    elif reports:
        print_cycles(reports)
    else:
        say("No cycle has closed yet: `strop cycle` closes one." if last else "No agents yet: see `strop status`.")


def _watch(agent: str | None, as_json: bool) -> None:
    if server_url():
        raise StropError("the server at STROP_URL closes cycles by itself, so --watch is only for a store")
    from strop.app.core import Caller, Session
    from strop.app.cycles import check_can_tick, list_cycles
    from strop.server import scheduler

    def show(closed: Sequence["Schedule"]) -> None:
        names = {it.agent for it in closed}
        reports = [it for it in connection.call_all(list_cycles, agent=agent, last=True) if it.agent in names]
        if as_json:
            write("".join(report.model_dump_json() + "\n" for report in reports))
        else:
            print_cycles(reports)
            say()
        with until_output_closes(stop.set):
            sys.stdout.flush()

    stop = threading.Event()
    with connected() as connection, stopped_by_signals(stop):
        connection.events()
        assert connection.store
        check_can_tick(Session(connection.store, Caller.local()))
        warn("Closing cycles as they fall due. Ctrl-C stops.")
        scheduler.watch(connection.store, stop, agent, show)
