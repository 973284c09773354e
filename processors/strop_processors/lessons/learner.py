"""The learner that keeps an agent's lessons."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from strop_processors.learner import Findings, Learner, Report
from strop_processors.lessons import sources
from strop_processors.lessons.book import Book
from strop_processors.lessons.feedback import Feedback
from strop_processors.lessons.promotion import review
from strop_processors.lessons.replay import TEACH_NOTHING
from strop_processors.lessons.requests import REQUESTS, check_request, grant, review_proposal
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.cycles import Tick
from strop_schemas.events.policy import PolicySet
from strop_schemas.lessons import IN_BRIEFS
from strop_schemas.policy.lessons import MOST_SUPPORT
from strop_schemas.run import Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

_AFTER_A_WIN = (
    *("experiment_ended", "win_withdrawn", "strategy_dropped"),
    *("proposal_rejected", "strategy_applied", "strategy_rolled_back"),
)


class Lessons(Learner):
    """Every decision's subject is a lesson id, and its evidence holds the lesson's whole state."""

    __slots__ = ("book", "feedback")

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.book = Book(agent)
        # Made with the first run that reports a lesson.
        self.feedback: Feedback | None = None

    def skim(self, runs: Sequence[Run]) -> bool:
        return not [run for run in runs if run.lessons or run.withheld_lessons]

    def learn(self, run: Run, findings: Findings) -> None:
        if run.lessons or run.withheld_lessons:
            self.feedback = self.feedback or Feedback(self.book)
            self.feedback.learn(run, findings.place, findings.cause)

    def learn_failure(self, run: Run, findings: Findings) -> None:
        if findings.cause in TEACH_NOTHING or (lesson := self.book.by_pattern.get(findings.pattern_id or "")) is None:
            return
        if len(lesson.support) < MOST_SUPPORT or lesson.state.task not in (None, run.task):
            sources.add_failure(self.book, lesson, run)

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        if isinstance(event, RunMarked):
            if self.feedback and before.success != after.success:
                self.feedback.correct(before, after)
            sources.learn_from_mark(self.book, after, event)

    def check(self, event: Event) -> None:
        if isinstance(event, REQUESTS):
            check_request(self.book, event)

    def handle(self, event: Event) -> None:
        book = self.book
        if isinstance(event, REQUESTS):
            grant(book, event)
        elif isinstance(event, Tick):
            for lesson in book.open_lessons("agent"):
                if lesson.state.status == "candidate":
                    review_proposal(book, lesson)
        elif isinstance(event, PolicySet) and "lesson_support" in event.changes:
            for lesson in book.open_lessons("pattern"):
                review(book, lesson)

    def hear(self, decision: Decision) -> None:
        kind = decision.kind
        if kind.startswith("pattern_"):
            sources.hear_of_pattern(self.book, decision)
        elif kind in ("flaky_detected", "task_quarantined"):
            sources.hear_of_flaky_task(self.book, decision.subject)
        elif kind == "experiment_won":
            sources.hear_of_win(self.book, decision)
        elif kind in _AFTER_A_WIN:
            sources.hear_of_strategy(self.book, decision)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        self.book.adopt(decisions)

    def standing(self) -> dict[str, Any]:
        states = (lesson.state for lesson in self.book.lessons.values() if lesson.state.status in IN_BRIEFS)
        return {
            "lessons": {
                it.lesson_id: {"status": it.status, "text": it.text, "quote": it.quote, "task": it.task}
                for it in sorted(states, key=lambda it: it.lesson_id)
            }
        }

    def reports(self) -> Iterable[Report]:
        return self.book.reports() if self.book.changed else ()

    def footprint(self) -> int:
        return 4_000 * len(self.book.lessons) + (300 * len(self.feedback.counted) if self.feedback else 0)
