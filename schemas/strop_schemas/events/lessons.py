"""Events by which agents propose lessons and operators steer them."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field, field_validator

from strop_schemas.events.base import Event
from strop_schemas.fields import Name, Text
from strop_schemas.lessons import LESSON_CHARS, Kind, visible_line
from strop_schemas.redaction import redact, redact_context, redact_secrets

CITED_RUNS = 20
SCOPE_KEYS = 8


class LessonWritten(Event):
    """A lesson in someone's own words. The same words and scope are the same lesson."""

    text: str = Field(max_length=LESSON_CHARS)
    kind: Kind = "fact"
    task: Text | None = Field(None, description="Only this task's briefs carry it.")
    context: Annotated[dict[Name, Name], Field(max_length=SCOPE_KEYS), AfterValidator(redact_context)] = Field(
        {}, description="Only briefs whose context has all these values carry it."
    )

    @field_validator("text")
    @classmethod
    def _fit_for_a_prompt(cls, text: str) -> str:
        """An operator may mean an address to be read. An agent may have copied one from a customer."""
        clean = redact_secrets if cls.operator_only else redact
        if not (line := visible_line(clean(visible_line(text), LESSON_CHARS))):
            raise ValueError("a lesson needs some visible text")
        return line


class LessonSuggested(LessonWritten):
    """An agent's proposal. No brief carries it until an operator approves it."""

    operator_only: ClassVar[bool] = False

    type: Literal["lesson_suggested"] = "lesson_suggested"
    run_ids: list[Text] = Field(
        [], max_length=CITED_RUNS, description="The runs that it rests on; by default, the latest in its scope."
    )


class LessonAdded(LessonWritten):
    """An operator's own lesson."""

    type: Literal["lesson_added"] = "lesson_added"
    canary: bool = Field(False, description="Try it on a share of briefs first.")


class LessonVerdict(Event):
    lesson_id: Name


class LessonApproved(LessonVerdict):
    """Lets a proposed lesson into briefs, or brings back one that was taken out."""

    type: Literal["lesson_approved"] = "lesson_approved"
    skip_canary: bool = False


class LessonRejected(LessonVerdict):
    """Takes a lesson out of briefs, and keeps it from being learned again."""

    type: Literal["lesson_rejected"] = "lesson_rejected"


class LessonForgotten(LessonVerdict):
    """Drops a lesson and its record. New evidence may teach it again."""

    type: Literal["lesson_forgotten"] = "lesson_forgotten"


class LessonsRolledBack(Event):
    """Takes out every lesson that entered briefs in one cycle."""

    type: Literal["lessons_rolled_back"] = "lessons_rolled_back"
    batch: int = Field(ge=1, le=10**9, description="The cycle's number.")
