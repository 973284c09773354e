"""What needs a person."""

from typing import Self

from pydantic import Field, model_validator

from strop.app.core import Filter, Listing, Page, Result, Session, paged, question
from strop.formats import counted
from strop_schemas.fields import Name
from strop_schemas.shell import command_line

# Failing cycles share a priority with regressions, lessons with proposals, and patterns with holds.
_ORDER = (
    "priority, kind IN ('cycle', 'lesson', 'pattern'), severity DESC, count DESC, agent, kind, subject, decision_id"
)


class Attention(Result):
    agent: str
    priority: int
    kind: str = Field(
        description="regression, cycle, rollback, proposal, lesson, hold, pattern, broken, rejected or unjoined."
    )
    subject: str
    detail: str = Field(description="For a proposal, it says what keeps it from being applied by itself.")
    count: int
    severity: float = Field(description="How bad a regression is, or how much a proposal gains.")
    decision_id: str = Field(description="Empty if no one decision is behind it. For a proposal, its id.")
    text: str = Field("", description="The item in one line.")
    command: str = Field("", description="The next step.")

    @model_validator(mode="after")
    def _put_in_words(self) -> Self:
        subject, detail, count, of_agent = self.subject, self.detail, self.count, command_line("--agent", self.agent)
        self.text, self.command = {
            "regression": (detail, f"strop regressions {of_agent}"),
            "cycle": (f"cycle {subject} failed: {detail}", f"strop cycle {of_agent}"),
            "rollback": (detail, f"strop explain {self.decision_id}"),
            "proposal": (f"{subject} awaits approval: {detail}", f"strop approve {self.decision_id}"),
            "lesson": (f"{counted(count, 'lesson')} to approve or reject", f"strop lessons list {of_agent}"),
            "hold": (f"{subject} is held: {detail}", f"strop experiment list --live {of_agent}"),
            "pattern": (
                f"{counted(count, 'new failure pattern')}, the latest: {detail.partition(': ')[2]}",
                f"strop patterns {of_agent}",
            ),
            "broken": (f"{counted(count, 'task')} broken", f"strop flaky {of_agent}"),
            "rejected": (
                f"{counted(count, 'event')} rejected in the last day",
                "strop sql 'SELECT origin, cause FROM rejected_events'",
            ),
            "unjoined": (
                f"{counted(count, 'score or mark', 'scores or marks')} found no run" + f" ({detail})" * bool(detail),
                "strop sql 'SELECT * FROM report_unjoined'",
            ),
        }.get(self.kind, (self.text, self.command))
        return self


class ListAttention(Listing):
    kind: Name | None = None


@question()
def list_attention(session: Session, request: ListAttention) -> Page[Attention]:
    """What needs a person, the most pressing first, each with the next step."""
    where = Filter(request).equal("kind").search("agent", "subject", "detail")
    return paged(session, Attention, "SELECT * FROM attention", where, _ORDER)
