"""`strop mark`."""

from enum import Enum
from typing import Annotated

import typer

from strop.cli.commands import AgentFilter, AsJson, Note
from strop.cli.steering import as_json_values
from strop.cli.terminal import print_json, say
from strop.formats import one_line
from strop.stores import current_store

app = typer.Typer()


class Mark(Enum):
    false_fail = "false-fail"
    false_pass = "false-pass"
    confirmed_bug = "confirmed-bug"


@app.command()
def mark(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")],
    verdict: Annotated[Mark, typer.Argument(help="What was really so.")],
    agent: AgentFilter = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Correct a run's outcome, or confirm a bug. Every learner follows, and the original stays visible."""
    from strop.marking import mark_event

    with current_store(agent) as store:
        event = mark_event(store, run_id, verdict.value, agent, note)
        decisions = store.submit([event]) if event else []
    if as_json:
        led_to = as_json_values(decisions)
        print_json({"run_id": run_id, "mark": verdict.value, "changed": event is not None, "decisions": led_to})
        return
    say(f"Run {one_line(run_id, 60)} {'is' if event else 'was already'} marked {verdict.value}.")
    for decision in decisions:
        say(one_line(decision.summary, 300))
