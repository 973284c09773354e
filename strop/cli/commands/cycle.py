"""`strop cycle`."""

import json
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from strop.cli.commands import AgentFilter, AsJson
from strop.cli.stopping import stopped_by_signals
from strop.cli.terminal import print_json, say, until_output_closes, warn, write
from strop.overview.cycle_report import print_cycles, read_last_cycles
from strop.stores import current_store, store_to_add_to
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop.server.scheduler import Schedule
    from strop_streams.store import Store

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
    from strop.server import scheduler

    if watch + last + new_baseline > 1:
        raise StropError("give only one of --watch, --last and --new-baseline")
    with store_to_add_to(agent, for_later_agents=True) if watch else current_store(agent) as store:
        if not last:
            scheduler.check_can_tick(store)
        if watch:
            _watch(store, agent, as_json)
            return
        ticker = scheduler.Scheduler(store, threading.Event(), agent)
        schedules = ticker.read()
        if not last and ticker.close(schedules, new_baseline) != schedules:
            # The scheduler has said why.
            raise typer.Exit(2)
        reports = read_last_cycles(store, {it.agent for it in schedules})
    if as_json:
        print_json(reports)
    elif reports:
        print_cycles(reports)
    else:
        say("No cycle has closed yet: `strop cycle` closes one." if schedules else "No agents yet: see `strop status`.")


def _watch(store: "Store", agent: str | None, as_json: bool) -> None:
    from strop.server import scheduler

    def show(closed: Sequence["Schedule"]) -> None:
        reports = read_last_cycles(store, {it.agent for it in closed})
        if as_json:
            write("".join(json.dumps(report) + "\n" for report in reports))
        else:
            print_cycles(reports)
            say()
        with until_output_closes(stop.set):
            sys.stdout.flush()

    stop = threading.Event()
    with stopped_by_signals(stop):
        warn("Closing cycles as they fall due. Ctrl-C stops.")
        scheduler.watch(store, stop, agent, show)
