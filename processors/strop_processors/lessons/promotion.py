"""The way from candidate to active: the replay check, an approval where one is needed, and the canary."""

from typing import Any

from strop_processors.experiments.learner import Experiments
from strop_processors.lessons.book import Book
from strop_processors.lessons.canary import Canary
from strop_processors.lessons.checks import LessonCheck
from strop_processors.lessons.lesson import Lesson
from strop_processors.lessons.replay import record_without, replay_checks
from strop_processors.lessons.trust import START, Trust
from strop_schemas.lessons import OPEN

_UNMET = {
    "pattern_stands": "its pattern is no longer reported",
    "cause_is_avoidable": "its failures are flaky, environmental or the test's fault",
    "supporting_runs": "too few logged runs support it",
    "win_stands": "its win does not stand",
    "experiment_ended": "its experiment is still running",
}


def unmet(checks: list[LessonCheck]) -> str:
    return "; ".join(_UNMET[check.name] for check in checks if not check.passed)


def review(book: Book, lesson: Lesson) -> None:
    """Run the replay check again. A candidate that passes moves on, and any other open lesson that fails moves back."""
    status = lesson.state.status
    if status not in OPEN:
        return
    checks = replay_checks(book.agent, lesson)
    if reason := unmet(checks):
        lesson.checks, lesson.reason = checks, reason
        book.touch(lesson)
        if status != "candidate":
            book.move(lesson, "candidate", reason)
    elif status == "candidate":
        lesson.checks = checks
        if wait := _why_it_waits(book, lesson):
            book.move(lesson, "proposed", wait)
        else:
            admit(book, lesson, book.agent.policy.lesson_canary, "the logged runs support it")


def admit(book: Book, lesson: Lesson, by_canary: bool, reason: str, **evidence: Any) -> None:
    """Let the lesson into briefs with a clean record."""
    agent = book.agent
    lesson.change(batch=agent.learner(Experiments).arbiter.cycle.number)
    if by_canary:
        lesson.canary, lesson.trust = Canary(agent.policy.lesson_canary_share, agent.place), None
        lesson.change(trust=START)
        book.move(lesson, "canary", reason, **evidence)
    else:
        _activate(book, lesson, reason, **evidence)


def judge_canary(book: Book, lesson: Lesson, canary: Canary) -> None:
    policy = book.agent.policy
    passes = canary.passes(policy)
    harms = not passes and canary.harms(policy)
    if not (passes or harms or canary.runs >= policy.lesson_canary_runs):
        return
    lesson.checks = replay_checks(book.agent, lesson) + canary.checks(policy)
    if harms:
        book.move(
            lesson, "retired", f"runs that were given it did worse, in a canary of {canary.runs:,}", reversible=True
        )
    elif not passes:
        why = "its runs were not split as drawn" if canary.is_lopsided else "it was not shown to do no worse"
        book.move(lesson, "retired", f"{why}, in a canary of {canary.runs:,} runs")
    elif canary.ci_runs:
        book.move(lesson, "proposed", "its canary passed, but on CI runs, which only propose", reversible=True)
    else:
        lesson.change(batch=book.agent.learner(Experiments).arbiter.cycle.number)
        _activate(book, lesson, f"it did no worse in a canary of {canary.runs:,} runs", reversible=True)


def _activate(book: Book, lesson: Lesson, reason: str, **evidence: Any) -> None:
    successes, runs = record_without(book.agent, lesson)
    if lesson.runs[False] > runs:
        successes, runs = lesson.successes[False], lesson.runs[False]
    lesson.trust, lesson.active_since, lesson.next_notice = Trust(successes, runs), book.agent.place, 0
    book.move(lesson, "active", reason, **evidence)


def _why_it_waits(book: Book, lesson: Lesson) -> str | None:
    if lesson.state.approved:
        return None
    if lesson.state.source == "agent":
        return "an agent wrote it, so an operator must read it first"
    if lesson.ci_runs:
        return "it rests on CI runs, which only propose"
    return "policy asks for an approval" if book.agent.policy.lesson_approval else None
