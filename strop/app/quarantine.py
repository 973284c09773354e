"""The tests whose known failures do not block a build."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from strop.app.core import (
    Action,
    Filter,
    Listing,
    Outcome,
    Page,
    Request,
    Result,
    Role,
    Session,
    action,
    paged,
    question,
    the_agent,
    the_only,
)
from strop.formats import quoted
from strop_schemas.fields import Name, Text


class QuarantinedTask(Result):
    agent: str
    task: str
    cause: str
    pattern_id: str | None
    run_ids: list[str] = Field(description="The failed runs that it rests on.")
    decision_id: str
    since: datetime
    expires: datetime | None = Field(description="Null before the first tick.")
    broken: bool = Field(description="Its verdict is `broken` under some strategy or in some job.")


@question()
def list_quarantines(session: Session, request: Listing) -> Page[QuarantinedTask]:
    """The tests in quarantine now. `search` looks in their names."""
    return paged(session, QuarantinedTask, "SELECT * FROM quarantines", Filter(request).search("task"), "agent, task")


class Excuse(Result):
    """A way in which a test may fail without blocking a build."""

    task: str
    job: str = Field("", description="Empty for any job.")
    signature: str | None = Field(None, description="A hash of the error's words. Null for any error.")


class ListExcuses(Request):
    agent: Name | None = None


@question(Role.reporter, new_agents=True)
def list_excuses(session: Session, request: ListExcuses) -> list[Excuse]:
    """All that the build gate excuses for one agent, by test."""
    sql = """
        SELECT key AS task, excuse.job AS job, excuse.signature AS signature
        FROM report_quarantine ARRAY JOIN excuses AS excuse
        WHERE {agent:String} IN ('', agent) ORDER BY task, job, signature
    """
    # With nothing in quarantine, as in a project's first build, there is no need to ask whose list is meant.
    if excuses := session.rows(Excuse, sql, agent=request.agent or ""):
        the_agent(session, request.agent)
    return excuses


class ReleaseTasks(Action):
    tasks: Annotated[list[Text], Field(min_length=1, max_length=1_000)]
    agent: Name | None = Field(None, description="Needed if several agents have such a test in quarantine.")


@action()
def release_tasks(session: Session, request: ReleaseTasks) -> Outcome:
    """Free tests from quarantine. They return only if they fail in the same way again."""
    sql = "SELECT agent, key AS task FROM report_quarantine WHERE {agent:String} IN ('', agent) ORDER BY agent"
    rows, events = session.query(sql, agent=request.agent or ""), []
    for task in dict.fromkeys(request.tasks):
        agents, name = [row["agent"] for row in rows if row["task"] == task], quoted(task)
        agent = the_only(agents, f"{name} is not in quarantine", f"name the agent of {name} with --agent", str)
        events.append({"type": "quarantine_released", "agent": agent, "task": task})
    return session.submit(request, *events)
