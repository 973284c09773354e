"""Marks, by which an operator corrects a run's outcome."""

from typing import Literal

from pydantic import Field

from strop.app.core import Action, Outcome, Session, action
from strop.app.runs import GetRun, get_run
from strop.formats import quoted
from strop_schemas.errors import Refused
from strop_schemas.fields import Name, Text
from strop_schemas.run import DEFAULT_SLOT

Mark = Literal["false-fail", "false-pass", "confirmed-bug"]


class MarkRun(Action):
    run_id: Text
    mark: Mark = Field(description="`false-fail` makes it a pass, `false-pass` a failure; `confirmed-bug` is no flake.")
    agent: Name | None = Field(None, description="Needed if several agents have a run with this id.")


@action(reads_runs=True)
def mark_run(session: Session, request: MarkRun) -> Outcome:
    """Correct a run's outcome, or confirm a bug. Every learner follows, and the original stays visible."""
    run = get_run.function(session, GetRun.model_construct(run_id=request.run_id, agent=request.agent))
    if run.mark == request.mark:
        return Outcome(changed=False)
    # A mark may replace another, which is how one is taken back.
    if run.mark is None and run.success != (request.mark == "false-pass"):
        outcome, fitting = ("passed", "false-pass") if run.success else ("failed", "false-fail or confirmed-bug")
        raise Refused(f"run {quoted(run.run_id)} {outcome}, so its mark can be {fitting}")
    # The event carries the run, so that the fold need not remember it.
    carried = run.model_dump() | {"slot": None if run.slot == DEFAULT_SLOT else run.slot}
    event = {"type": "run_marked", "agent": run.agent, "run_id": run.run_id, "mark": request.mark, "run": carried}
    return session.submit(request, event)
