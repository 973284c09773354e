"""What an operator's mark teaches. Only the operator's words go into the lesson, never the run's."""

from strop_processors.lessons.book import Book
from strop_processors.lessons.lesson import Lesson, lesson_id_of
from strop_processors.lessons.promotion import review
from strop_schemas.events.corrections import RunMarked
from strop_schemas.events.lessons import CITED_RUNS
from strop_schemas.lessons import LESSON_CHARS, LessonState, visible_line
from strop_schemas.run import CI_SOURCE, Run

_WORDING = {
    "confirmed-bug": "An earlier run failed on a confirmed bug.",
    "false-pass": "An earlier run reported success, but its result was wrong. Verify the result before you report it.",
}


def learn_from_mark(book: Book, run: Run, event: RunMarked) -> None:
    """Take the run from the lessons that it no longer supports, and let a bug or a false pass teach its own."""
    taught = _lesson_of(book, run, event)
    for lesson in list(book.lessons.values()):
        is_contradicted = lesson.state.source == "mark" or lesson.state.is_contradicted_by(run.success)
        if run.run_id in lesson.support and is_contradicted and lesson is not taught:
            lesson.support = [run_id for run_id in lesson.support if run_id != run.run_id]
            book.touch(lesson)
            review(book, lesson)
    if taught and run.run_id not in taught.support:
        taught.support = [*taught.support, run.run_id][-CITED_RUNS:]
        taught.ci_runs += run.source == CI_SOURCE
        book.touch(taught)
        review(book, taught)


def _lesson_of(book: Book, run: Run, event: RunMarked) -> Lesson | None:
    """That there was a bug is nothing to act on, unless the note says what it was."""
    if event.mark not in _WORDING or (event.mark == "confirmed-bug" and not event.note):
        return None
    text = visible_line(f"{_WORDING[event.mark]} {event.note or ''}")[:LESSON_CHARS]
    lesson_id = lesson_id_of(book.agent.name, "mark", run.task, text, None)
    return book.enter(LessonState(lesson_id, "caution", text, "mark", task=run.task, origin={"mark": event.mark}))
