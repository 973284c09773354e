"""Agents that have got worse, and what an operator can do about it."""

from datetime import datetime

from pydantic import Field

from strop.app.core import Action, Filter, Listing, Outcome, Page, Result, Session, action, paged, question, the_agent
from strop.formats import one_line, quoted
from strop_schemas.errors import NotFound, Refused
from strop_schemas.fields import Name, Text


class Factor(Result):
    """What came with a regression. That does not make it the cause."""

    kind: str = Field(description="revision, strategy, source, context or pattern.")
    key: str = Field(description="The context key or the slot.")
    value: str
    share_before: float
    share_since: float = Field(description="Of the first `runs_since` runs since the change, which showed it.")
    runs_since: int
    is_concentrated: bool = Field(description="Its share did not rise, but the change is mostly in its runs.")
    template: str | None = Field(None, description="The start of a pattern's text.")


class Regression(Result):
    """Levels are rates or scores, or for cost and duration geometric means."""

    agent: str
    measure: str = Field(description="success, score, score:NAME, cost_usd or duration_ms.")
    summary: str
    expected: float = Field(description="What the same tasks had before.")
    observed: float = Field(description="What they have had since it began, over `runs` runs.")
    runs: int
    current: float = Field(description="Over the latest 200 runs, or all since it began.")
    severity: float = Field(description="From 0 to 1: how much of the usual level is lost now.")
    since: datetime
    since_run_id: str | None
    since_place: int
    detected_at: datetime
    factors: list[Factor]
    decision_id: str


class ListRegressions(Listing):
    measure: Text | None = None


@question()
def list_regressions(session: Session, request: ListRegressions) -> Page[Regression]:
    """Open regressions, the worst first: falls in success or score, and rises in cost or duration."""
    where = Filter(request).equal("measure").search("agent", "summary")
    return paged(session, Regression, "SELECT * FROM regressions", where, "severity DESC, agent, measure")


class AcceptRegression(Action):
    agent: Name | None = None
    measure: Text | None = Field(None, description="Without it, all of the agent's open regressions.")
    decision_id: Name | None = Field(None, description="Refuse unless this is still the open one.")


@action()
def accept_regression(session: Session, request: AcceptRegression) -> Outcome:
    """Make an agent's present level its usual one. It is no longer declining, and a further fall is reported."""
    agent = the_agent(session, request.agent)
    found = list_regressions.function(session, ListRegressions(agent=agent, measure=request.measure)).items
    if not found:
        raise NotFound(f"{quoted(agent)} has no open regression" + f" of {request.measure}" * bool(request.measure))
    if request.decision_id and request.decision_id not in [it.decision_id for it in found]:
        raise Refused(f"the regression has changed since: {one_line(found[0].summary, 200)}")
    measure = next((it.measure for it in found if it.decision_id == request.decision_id), request.measure)
    return session.submit(request, {"type": "regression_accepted", "agent": agent, "measure": measure})
