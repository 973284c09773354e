"""The way from candidate to active: supporting runs, an approval where one is needed, and the canary."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from strop_processors.lessons.book import Book
from strop_processors.lessons.canary import RETEST_SHARE, Canary, LessonCheck, at_least
from strop_processors.lessons.lesson import Lesson
from strop_processors.lessons.trust import START, Trust
from strop_schemas.events.lessons import CITED_RUNS
from strop_schemas.lessons import OPEN, LessonState
from strop_schemas.run import Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

UNSUPPORTED = "no logged run supports it"
_LATEST_RUNS = 500


def support_checks(lesson: Lesson, runs: int | None = None) -> list[LessonCheck]:
    """An operator's own lesson needs none. Any other needs a run, which shows that it is about something real."""
    if lesson.state.source not in ("agent", "mark"):
        return []
    return [at_least("supporting_runs", "Runs that support it", len(lesson.support) if runs is None else runs, 1)]


def runs_behind_proposal(agent: "Agent", lesson: Lesson) -> list[Run]:
    """A caution rests on failures, a procedure on successes, and a fact on either."""
    state = lesson.state
    cited = (run for run in map(agent.recent_run, lesson.cited) if run and state.applies_to(run.task, run.context))
    runs = cited if lesson.cited else _latest_in_scope(agent, state)
    return list(islice((run for run in runs if not state.is_contradicted_by(run.success)), CITED_RUNS))


def review(book: Book, lesson: Lesson) -> None:
    """A candidate that has support moves on, and any other open lesson that has lost it moves back."""
    status, checks = lesson.state.status, support_checks(lesson)
    if status not in OPEN:
        return
    if not all(check.passed for check in checks):
        lesson.checks, lesson.reason = checks, UNSUPPORTED
        book.touch(lesson)
        if status != "candidate":
            book.move(lesson, "candidate", UNSUPPORTED)
    elif status == "candidate":
        lesson.checks = checks
        if wait := _why_it_waits(book, lesson):
            book.move(lesson, "proposed", wait)
        else:
            admit(book, lesson, book.agent.policy.lesson_canary, "a logged run supports it")


def admit(book: Book, lesson: Lesson, by_canary: bool, reason: str, **evidence: Any) -> None:
    """Let the lesson into briefs with a clean record."""
    lesson.change(batch=book.state.cycle)
    if by_canary:
        lesson.canary, lesson.trust = Canary(book.agent.policy.lesson_canary_share, book.agent.place), None
        lesson.change(trust=START)
        book.move(lesson, "canary", reason, **evidence)
    else:
        _activate(book, lesson, reason, **evidence)


def retest(book: Book, lesson: Lesson, trust: LessonCheck) -> None:
    """Trust has no control group, so its fall may have any cause. Only a draw can tell."""
    lesson.canary = Canary(RETEST_SHARE, book.agent.place, is_retest=True)
    lesson.checks, lesson.trust = [trust], None
    lesson.change(trust=round(trust.value, 3))
    book.move(lesson, "canary", "runs that were given it fail more often than before, so it is tested again")


def judge_canary(book: Book, lesson: Lesson, canary: Canary) -> None:
    policy = book.agent.policy
    passes = canary.passes(policy)
    harms = not passes and canary.harms(policy)
    if not (passes or harms or canary.runs >= policy.lesson_canary_runs):
        return
    lesson.checks, trial = support_checks(lesson) + canary.checks(policy), f"in a canary of {canary.runs:,} runs"
    if harms:
        book.move(lesson, "retired", f"runs that were given it did worse, {trial}", reversible=True)
    elif canary.is_retest:
        _activate(book, lesson, f"it was not to blame, {trial}" if passes else f"no harm was shown {trial}")
    elif not passes:
        why = "its runs were not split as drawn" if canary.is_lopsided else "it was not shown to help"
        book.move(lesson, "retired", f"{why}, {trial}")
    elif canary.ci_runs:
        book.move(lesson, "proposed", "it helped, but on CI runs, which only propose", reversible=True)
    else:
        lesson.change(batch=book.state.cycle)
        _activate(book, lesson, f"it helped {trial}", reversible=True)


def _activate(book: Book, lesson: Lesson, reason: str, **evidence: Any) -> None:
    state = lesson.state
    without = [run.success for run in _latest_in_scope(book.agent, state) if state.lesson_id not in (run.lessons or ())]
    lesson.trust, lesson.active_since, lesson.next_notice = (
        Trust.against(sum(without), len(without)),
        book.agent.place,
        0,
    )
    book.move(lesson, "active", reason, **evidence)


def _latest_in_scope(agent: "Agent", state: LessonState) -> Iterator[Run]:
    return (run for run, _ in agent.history(_LATEST_RUNS) if state.applies_to(run.task, run.context))


def _why_it_waits(book: Book, lesson: Lesson) -> str | None:
    if lesson.state.approved:
        return None
    if lesson.state.needs_approval:
        return "an operator must read its words first"
    if lesson.ci_runs:
        return "it rests on CI runs, which only propose"
    return "policy asks for an approval" if book.agent.policy.lesson_approval else None
