"""What agents and operators ask for: each request's check, and its effect."""

from strop_processors.lessons.book import MOST_OPEN, Book
from strop_processors.lessons.canary import holds
from strop_processors.lessons.lesson import Lesson, lesson_id_of
from strop_processors.lessons.promotion import UNSUPPORTED, admit, review, runs_behind_proposal, support_checks
from strop_schemas.errors import BadEvent
from strop_schemas.events import Event
from strop_schemas.events.lessons import (
    LessonAdded,
    LessonApproved,
    LessonForgotten,
    LessonRejected,
    LessonsRolledBack,
    LessonSuggested,
    LessonVerdict,
    LessonWritten,
)
from strop_schemas.lessons import IN_BRIEFS, OPEN, LessonState, Source
from strop_schemas.run import CI_SOURCE

REQUESTS = (LessonWritten, LessonVerdict, LessonsRolledBack)

_APPROVED = holds("operator_approved", "An operator approved it", True)


def check_request(book: Book, event: Event) -> None:
    if isinstance(event, LessonWritten):
        state = _state_of(event)
        known = book.lessons.get(state.lesson_id)
        if known and isinstance(event, LessonAdded) and known.state.status in IN_BRIEFS:
            raise BadEvent(f"lesson {state.lesson_id} already says this")
        if known is None or isinstance(event, LessonAdded):
            _check_room(book, state.source)
    elif isinstance(event, LessonsRolledBack) and not _batch(book, event.batch):
        raise BadEvent(f"no lesson of batch {event.batch} is in briefs")
    elif isinstance(event, LessonVerdict):
        if (lesson := book.lessons.get(event.lesson_id)) is None:
            raise BadEvent(f"there is no lesson {event.lesson_id!r}")
        if isinstance(event, LessonApproved):
            _check_approval(book, lesson, event)
        elif isinstance(event, LessonRejected) and lesson.state.status == "rejected":
            raise BadEvent(f"lesson {event.lesson_id} is already rejected")


def grant(book: Book, event: Event) -> None:
    if isinstance(event, LessonWritten):
        lesson = book.enter(_state_of(event))
        assert lesson is not None
        if isinstance(event, LessonAdded):
            lesson.checks = [_APPROVED]
            admit(book, lesson, event.canary, "an operator wrote it", by=event.by)
        elif isinstance(event, LessonSuggested) and lesson.state.status == "candidate":
            lesson.cited = event.run_ids
            review_proposal(book, lesson)
    elif isinstance(event, LessonsRolledBack):
        for lesson in _batch(book, event.batch):
            book.move(lesson, "rolled_back", event.note or f"with all of batch {event.batch}", by=event.by)
    elif isinstance(event, LessonApproved):
        _approve(book, book.lessons[event.lesson_id], event)
    elif isinstance(event, LessonVerdict):
        lesson, reason = book.lessons[event.lesson_id], event.note or "an operator said so"
        book.move(lesson, "forgotten" if isinstance(event, LessonForgotten) else "rejected", reason, by=event.by)


def review_proposal(book: Book, lesson: Lesson) -> None:
    _gather(book, lesson)
    review(book, lesson)


def _gather(book: Book, lesson: Lesson) -> None:
    """An agent may propose a lesson before it reports the run, so an unsupported one is looked at again."""
    if lesson.state.source == "agent" and not lesson.support:
        runs = runs_behind_proposal(book.agent, lesson)
        lesson.support = [run.run_id for run in runs]
        lesson.ci_runs = sum(run.source == CI_SOURCE for run in runs)


def _check_approval(book: Book, lesson: Lesson, event: LessonApproved) -> None:
    state = lesson.state
    if state.status == "active":
        raise BadEvent(f"lesson {state.lesson_id} is already active")
    if state.status == "canary" and not event.skip_canary:
        raise BadEvent(f"lesson {state.lesson_id} is in its canary; --skip-canary promotes it now")
    support = lesson.support or (runs_behind_proposal(book.agent, lesson) if state.source == "agent" else [])
    if not all(check.passed for check in support_checks(lesson, len(support))):
        raise BadEvent(f"lesson {state.lesson_id} cannot be approved: {UNSUPPORTED}. You can add it as your own")
    if state.status not in OPEN:
        _check_room(book, state.source)


def _approve(book: Book, lesson: Lesson, event: LessonApproved) -> None:
    policy, canary = book.agent.policy, lesson.canary
    _gather(book, lesson)
    tried = canary.checks(policy) if canary and lesson.state.status == "proposed" and canary.passes(policy) else []
    lesson.checks = [*support_checks(lesson), *tried, _APPROVED]
    lesson.change(approved=True)
    by_canary = policy.lesson_canary and not (event.skip_canary or tried or lesson.state.source == "operator")
    admit(book, lesson, by_canary, "an operator approved it", by=event.by, note=event.note)


def _check_room(book: Book, source: Source) -> None:
    if not book.has_room(source):
        raise BadEvent(f"the agent already has {MOST_OPEN} open lessons of source {source}: reject or forget some")


def _batch(book: Book, number: int) -> list[Lesson]:
    return [it for it in book.lessons.values() if it.state.batch == number and it.state.status in IN_BRIEFS]


def _state_of(event: LessonWritten) -> LessonState:
    source: Source = "operator" if isinstance(event, LessonAdded) else "agent"
    lesson_id = lesson_id_of(event.agent, source, event.kind, event.text, event.task, event.context)
    return LessonState(
        lesson_id, event.kind, event.text, source, task=event.task, context=event.context, approved=source == "operator"
    )
