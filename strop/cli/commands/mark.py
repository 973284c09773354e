"""`strop mark`."""

from typing import Annotated, Literal

import typer

from strop.cli.calling import call
from strop.cli.commands import AgentFilter, AsJson, Note
from strop.cli.terminal import print_json, say
from strop.formats import one_line

app = typer.Typer()

Mark = Literal["false-fail", "false-pass", "confirmed-bug"]


@app.command()
def mark(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")],
    verdict: Annotated[Mark, typer.Argument(help="What was really so.")],
    agent: AgentFilter = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Correct a run's outcome, or confirm a bug. Every learner follows, and the original stays visible."""
    from strop.app.marks import mark_run

    outcome = call(mark_run, run_id=run_id, mark=verdict, agent=agent, note=note or None)
    if as_json:
        print_json({"run_id": run_id, "mark": verdict, "changed": outcome.changed, "decisions": outcome.decisions})
        return
    say(f"Run {one_line(run_id, 60)} {'is' if outcome.changed else 'was already'} marked {verdict}.")
    for decision in outcome.decisions:
        say(one_line(decision.summary, 300))
