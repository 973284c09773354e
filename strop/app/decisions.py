"""The decisions that Strop has made."""

from datetime import datetime
from typing import Any

from pydantic import Field, field_validator
from pydantic_core import from_json

from strop.app.core import Filter, Page, Request, Session, TimedListing, paged, question, the_only
from strop.formats import quoted
from strop_schemas.decision import Decision
from strop_schemas.fields import Name, Text


class StoredDecision(Decision):
    """A row of the `decisions` view."""

    time: datetime = Field(description="Its timestamp, or else when it was logged.")

    @field_validator("evidence", mode="before")
    @classmethod
    def _parse(cls, evidence: Any) -> Any:
        return from_json(evidence) if isinstance(evidence, str) else evidence


class ListDecisions(TimedListing):
    kind: Name | None = Field(None, description="Without it, all but the routine `weights_refreshed`.")
    kinds: list[Name] = Field([], max_length=100, description="Or any of these.")
    subject: Text | None = None
    experiment: Name | None = None
    strategy: Name | None = None
    task: Text | None = None


@question()
def list_decisions(session: Session, request: ListDecisions) -> Page[StoredDecision]:
    """Decisions with their evidence, newest first. `search` looks in the summary, the subject and the id."""
    where = Filter(request).between("time").search("summary", "subject", "decision_id")
    where.equal("kind", "subject", "experiment", "strategy", "task")
    if request.kinds:
        where.add("kind IN {kinds:Array(String)}", kinds=request.kinds)
    elif not request.kind:
        where.add("kind != 'weights_refreshed'")
    # Not by `time`: runs bring their own, so a rollback could come before what it undid.
    order = "seq DESC" if request.agent else "logged_at DESC, agent, seq DESC"
    return paged(session, StoredDecision, "SELECT * FROM decisions", where, order, is_wide=True)


@question()
def list_decision_kinds(session: Session, request: Request) -> list[str]:
    """The kinds of decision that have been made."""
    return [row["kind"] for row in session.query("SELECT DISTINCT kind FROM decisions ORDER BY kind")]


@question()
def get_decision_serial(session: Session, request: Request) -> int:
    """A number that rises with each decision but the routine `weights_refreshed`. It is quick enough to poll."""
    latest = "SELECT max(seq) AS latest FROM decision_rows WHERE kind != 'weights_refreshed' GROUP BY agent"
    return int(session.query(f"SELECT sum(latest) AS serial FROM ({latest})")[0]["serial"])


class GetDecision(Request):
    decision_id: Name = Field(description="The id, or its start.")


@question()
def get_decision(session: Session, request: GetDecision) -> StoredDecision:
    """One decision with its evidence."""
    sql = "SELECT * FROM decisions WHERE startsWith(decision_id, {start:String}) ORDER BY decision_id LIMIT 6"
    found, start = session.rows(StoredDecision, sql, start=request.decision_id), quoted(request.decision_id)
    missing, several = f"no decision has an id that starts with {start}", f"several decisions start with {start}"
    return the_only(found, missing, several, lambda it: it.decision_id)
