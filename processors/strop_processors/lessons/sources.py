"""Where candidates come from: patterns, wins and marks. Users' text goes into a lesson's quote, never its wording."""

from strop_processors.experiments.learner import Experiments
from strop_processors.lessons.book import Book
from strop_processors.lessons.lesson import Lesson, lesson_id_of
from strop_processors.lessons.promotion import review
from strop_processors.lessons.replay import TEACH_NOTHING, is_flaky
from strop_processors.patterns.categories import OTHER
from strop_processors.patterns.learner import Patterns
from strop_processors.patterns.pattern import Pattern
from strop_processors.patterns.traces import headline
from strop_processors.recent_runs import newest
from strop_schemas.decision import Decision
from strop_schemas.events.corrections import RunMarked
from strop_schemas.lessons import LESSON_CHARS, OPEN, LessonState, visible_line
from strop_schemas.policy.lessons import MOST_SUPPORT
from strop_schemas.run import CI_SOURCE, Run

QUOTE_CHARS = 200

_MARK_WORDING = {
    "confirmed-bug": "An earlier run failed on a confirmed bug.",
    "false-pass": "An earlier run reported success, but its result was wrong. Verify the result before you report it.",
}


def hear_of_pattern(book: Book, decision: Decision) -> None:
    agent, pattern_id = book.agent, decision.subject
    lesson = book.by_pattern.get(pattern_id)
    if decision.kind == "pattern_merged":
        pattern_id = decision.evidence["into"]
        if lesson and lesson.state.status in OPEN:
            book.move(lesson, "retired", f"its pattern was merged into {pattern_id}")
        lesson = book.by_pattern.get(pattern_id)
    if (pattern := agent.learner(Patterns).patterns.get(pattern_id)) is None:
        return
    if lesson is None and pattern.reported and pattern.cause not in TEACH_NOTHING:
        lesson_id, origin = lesson_id_of(agent.name, "pattern", pattern_id), {"pattern_id": pattern_id}
        if lesson := book.enter(LessonState(lesson_id, "caution", "", "pattern", origin=origin)):
            lesson.support = {
                run_id: task
                for run_id, task, _, _ in pattern.sample
                if pattern.marks.get(run_id) != "false-fail" and not is_flaky(agent, task)
            }
    if lesson:
        _follow_pattern(book, lesson, pattern)


def add_failure(book: Book, lesson: Lesson, run: Run) -> None:
    """One more failure of the lesson's pattern that could have been avoided."""
    if lesson.state.status not in OPEN or is_flaky(book.agent, run.task):
        return
    _add_support(book, lesson, run)
    if lesson.state.status == "candidate" or lesson.state.task not in (None, run.task):
        _follow_pattern(book, lesson, book.agent.learner(Patterns).patterns[lesson.state.origin["pattern_id"]])


def hear_of_flaky_task(book: Book, task: str) -> None:
    """A pattern is often reported before its tasks are known to be flaky."""
    for lesson in list(book.by_pattern.values()):
        if task in lesson.support.values() and lesson.state.status in OPEN:
            lesson.support = {run_id: its for run_id, its in lesson.support.items() if its != task}
            book.touch(lesson)
            review(book, lesson)


def hear_of_win(book: Book, decision: Decision) -> None:
    agent, strategy, name = book.agent, decision.strategy or "", decision.experiment or ""
    text = f"Strategy {strategy} did better than {decision.evidence['baseline']} in a randomised experiment."
    text = visible_line(f"{text} Where you have the choice, prefer it.")[:LESSON_CHARS]
    origin = {"experiment": name, "strategy": strategy, "slot": decision.slot or ""}
    if lesson := book.enter(LessonState(lesson_id_of(agent.name, "win", origin), "fact", text, "win", origin=origin)):
        _follow_win(book, lesson)


def hear_of_strategy(book: Book, decision: Decision) -> None:
    """Anything that happens later to a win's experiment or slot."""
    for lesson in book.open_lessons("win"):
        origin = lesson.state.origin
        is_it = origin["strategy"] == decision.strategy
        if origin["slot"] != decision.slot:
            continue
        if is_it and decision.kind in ("strategy_rolled_back", "proposal_rejected"):
            book.move(lesson, "retired", "its strategy was rejected or rolled back")
        elif not is_it and decision.kind == "strategy_applied":
            book.move(lesson, "retired", f"{decision.strategy} was applied in its slot")
        elif origin["experiment"] == decision.experiment:
            _follow_win(book, lesson)


def learn_from_mark(book: Book, run: Run, event: RunMarked) -> None:
    """Take the run from the lessons that it no longer supports, and let a bug or a false pass teach its own."""
    taught = _lesson_of_mark(book, run, event) if event.mark in _MARK_WORDING else None
    for lesson in list(book.lessons.values()):
        state = lesson.state
        contradicted = state.source == "mark" or state.kind == ("caution" if run.success else "procedure")
        if run.run_id in lesson.support and contradicted and lesson is not taught:
            del lesson.support[run.run_id]
            book.touch(lesson)
            review(book, lesson)
    if taught:
        _add_support(book, taught, run)
        taught.ci_runs += run.source == CI_SOURCE
        review(book, taught)


def _lesson_of_mark(book: Book, run: Run, event: RunMarked) -> Lesson | None:
    quote = _quote(headline(run.error)[0]) if run.error else None
    if event.mark == "confirmed-bug" and not (quote or event.note):
        return None
    text = visible_line(f"{_MARK_WORDING[event.mark]} {event.note or ''}")[:LESSON_CHARS]
    lesson_id = lesson_id_of(book.agent.name, "mark", run.task, text, quote)
    return book.enter(LessonState(lesson_id, "caution", text, "mark", quote, run.task, origin={"mark": event.mark}))


def _add_support(book: Book, lesson: Lesson, run: Run) -> None:
    lesson.support[run.run_id] = run.task
    if len(lesson.support) > MOST_SUPPORT:
        lesson.support = newest(lesson.support, MOST_SUPPORT)
    book.touch(lesson)


def _follow_pattern(book: Book, lesson: Lesson, pattern: Pattern) -> None:
    """The lesson is for one task while all of its failures are. What an operator approved keeps its words."""
    before, category, tasks = lesson.state, pattern.category, list(dict.fromkeys(lesson.support.values()))
    if before.status not in OPEN:
        return
    advice = "Check for its cause before you act." if category == OTHER else category.mitigation
    text = visible_line(f"Earlier runs failed with the error below. {advice}")
    is_new = before.status == "candidate"
    lesson.change(task=tasks[0] if len(tasks) == 1 and (is_new or before.task) else None)
    if not before.approved:
        lesson.change(text=text, quote=_quote(str(pattern.group)) if is_new else before.quote)
    lesson.ci_runs, is_revised = pattern.ci_runs, lesson.state != before
    book.touch(lesson)
    review(book, lesson)
    if is_revised and not is_new and lesson.state.status == before.status:
        book.announce(lesson, "lesson_revised", "follows a change in its pattern")


def _follow_win(book: Book, lesson: Lesson) -> None:
    if experiment := book.agent.learner(Experiments).experiments.get(lesson.state.origin["experiment"]):
        lesson.ci_runs = experiment.sample.ci_runs
        book.touch(lesson)
    review(book, lesson)


def _quote(error: str) -> str:
    return visible_line(error)[:QUOTE_CHARS]
