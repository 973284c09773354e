"""What is wrong with the events that were not accepted."""

from datetime import datetime

from pydantic import Field

from strop.app.core import Filter, Page, Result, Session, TimedListing, paged, question


class RejectionProblem(Result):
    problem: str = Field(description="The cause, without the values that it quotes.")
    count: int
    example: str = Field(description="The latest cause in full.")
    last_seen: datetime


@question(new_agents=True)
def list_rejection_problems(session: Session, request: TimedListing) -> Page[RejectionProblem]:
    """Rejected events grouped by what is wrong with them, commonest first. `list_rejected` gives the events."""
    matching = Filter(request).between("time").search("cause", "origin", "raw")
    select = f"""
        SELECT * FROM (
            SELECT problem, count() AS count, argMax(cause, time) AS example, max(time) AS last_seen
            FROM rejected_events WHERE {matching} GROUP BY problem
        )
    """
    everything = Filter(request.model_copy(update={"agent": None})).add("true", **matching.parameters)
    return paged(session, RejectionProblem, select, everything, "count DESC, problem")
