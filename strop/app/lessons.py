"""What agents are told before a run."""

from datetime import datetime
from typing import Any

import msgspec
from pydantic import Field, Json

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
from strop_schemas.lessons import BUDGET, MOST_BUDGET, OPEN, Kind, LessonState, Source, Status

_WAITING_FIRST = "indexOf(['candidate', 'canary', 'active', 'proposed'], status) DESC, agent, trust DESC, lesson_id"
# From the decisions, as clients have them.
_IN_FORCE = """
SELECT JSONExtractRaw(argMax(evidence, seq), 'lesson') AS state FROM decisions
WHERE agent = {agent:String} AND startsWith(kind, 'lesson_') GROUP BY subject
"""
_SHORTEST_ID = 4


class Lesson(Result):
    agent: str
    lesson_id: str
    status: Status
    reason: str
    kind: Kind
    text: str
    quote: str | None = Field(description="Error text that a brief would carry with it.")
    task: str | None
    context: dict[str, str]
    source: Source
    trust: float
    share: float | None = Field(description="The share of briefs that carry it, while it is a canary.")
    batch: int | None = Field(description="The cycle in which it entered briefs.")
    run_ids: list[str] = Field(description="The runs that it rests on.")
    given_runs: int
    given_success_rate: float | None
    withheld_runs: int
    withheld_success_rate: float | None
    effect: float | None = Field(description="On success, as its latest canary estimates it.")
    checks: list[dict[str, Any]] | Json[list[dict[str, Any]]]
    decision_id: str | None
    decided_at: datetime | None


class ListLessons(Listing):
    status: Status | None = None
    closed: bool = Field(False, description="Also those that are retired, rejected or rolled back.")


@question()
def list_lessons(session: Session, request: ListLessons) -> Page[Lesson]:
    """Lessons, first those that wait for an approval."""
    where = Filter(request).equal("status").search("text", "task", "lesson_id")
    if not (request.closed or request.status):
        where.add("status IN {open:Array(String)}", open=list(OPEN))
    return paged(session, Lesson, "SELECT * FROM lessons", where, _WAITING_FIRST)


class OfLesson(Request):
    lesson_id: Name = Field(description="The id, or its start.")
    agent: Name | None = None


@question()
def get_lesson(session: Session, request: OfLesson) -> Lesson:
    """One lesson, with its checks and how its runs fared."""
    where = Filter(Listing(agent=request.agent, limit=6)).add(
        "startsWith(lesson_id, {id:String})", id=request.lesson_id
    )
    is_long_enough = len(request.lesson_id) >= _SHORTEST_ID
    found = paged(session, Lesson, "SELECT * FROM lessons", where, "lesson_id").items if is_long_enough else []
    missing = f"no lesson has the id {quoted(request.lesson_id)}: see strop lessons --all"
    return the_only(found, missing, "give more of the id", lambda it: it.lesson_id)


class Scoped(Request):
    agent: Name | None = None
    task: Text | None = None
    context: dict[Name, Text] = Field(default_factory=dict)


class GetBrief(Scoped):
    budget: int = Field(BUDGET, ge=0, le=MOST_BUDGET, description="The most characters of text.")
    draws: bool = Field(True, description="Draw each canary, as for a run. If false, none is withheld.")


class BriefItem(Result):
    lesson_id: str
    kind: Kind
    text: str
    error_data: str | None
    trust: float
    canary: bool


class Brief(Result):
    text: str
    lessons: list[str]
    withheld_lessons: list[str]
    items: list[BriefItem]
    left_out: int = Field(description="Active lessons that apply and did not fit the budget.")


@question(Role.reporter, new_agents=True)
def get_brief(session: Session, request: GetBrief) -> Brief:
    """What a client gets before a run. Put `text` in the prompt, and report `lessons` and `withheld_lessons`."""
    from strop.client.briefs import Briefs

    briefs = Briefs()
    for row in session.query(_IN_FORCE, agent=the_agent(session, request.agent)):
        briefs.put(msgspec.json.decode(row["state"], type=LessonState), seq=1)
    brief = briefs.brief(request.task, request.context, request.budget, request.draws)
    return Brief.model_validate(msgspec.to_builtins(brief))


class WriteLesson(Scoped, Action):
    text: str = Field(description="What to tell the agent, in at most 500 characters.")
    kind: Kind = "fact"


class AddLesson(WriteLesson):
    canary: bool = Field(False, description="Try it on a share of briefs first.")


class SuggestLesson(WriteLesson):
    run_ids: list[Text] = Field([], description="The runs that it rests on; by default, the latest in its scope.")


@action(new_agents=True)
def add_lesson(session: Session, request: AddLesson) -> Outcome:
    """Add an operator's own lesson. It is in briefs at once."""
    return _submit(session, request, "lesson_added", agent=the_agent(session, request.agent))


@action(Role.reporter)
def suggest_lesson(session: Session, request: SuggestLesson) -> Outcome:
    """Propose a lesson. No brief carries it until an operator approves it."""
    return _submit(session, request, "lesson_suggested", agent=the_agent(session, request.agent))


class JudgeLesson(OfLesson, Action):
    pass


class ApproveLesson(JudgeLesson):
    skip_canary: bool = Field(False, description="Put it in every brief at once.")


@action()
def approve_lesson(session: Session, request: ApproveLesson) -> Outcome:
    """Let a proposed lesson into briefs, or bring back one that was taken out."""
    return _judge(session, request, "lesson_approved")


@action()
def reject_lesson(session: Session, request: JudgeLesson) -> Outcome:
    """Take a lesson out of briefs, and keep it from being learned again."""
    return _judge(session, request, "lesson_rejected")


@action()
def forget_lesson(session: Session, request: JudgeLesson) -> Outcome:
    """Drop a lesson and its record. A new mark or proposal may teach it again."""
    return _judge(session, request, "lesson_forgotten")


class RollBackLessons(Action):
    agent: Name | None = None
    batch: int = Field(ge=1, description="The cycle's number.")


@action()
def roll_back_lessons(session: Session, request: RollBackLessons) -> Outcome:
    """Take out every lesson that entered briefs in one cycle."""
    return _submit(session, request, "lessons_rolled_back", agent=the_agent(session, request.agent))


def _judge(session: Session, request: JudgeLesson, event_type: str) -> Outcome:
    lesson = get_lesson.function(session, request)
    return _submit(session, request, event_type, agent=lesson.agent, lesson_id=lesson.lesson_id)


def _submit(session: Session, request: Action, event_type: str, **resolved: str) -> Outcome:
    """Each of these requests has its event's fields."""
    return session.submit(request, request.model_dump(exclude={"idempotency_key"}) | resolved | {"type": event_type})
