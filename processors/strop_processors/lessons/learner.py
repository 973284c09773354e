"""The learner that keeps an agent's lessons."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from strop_processors.erasure import PSEUDONYM, RUNS_ERASED
from strop_processors.late_scores import Correction
from strop_processors.learner import Learner, Report
from strop_processors.lessons import feedback
from strop_processors.lessons.book import Book, LessonsState
from strop_processors.lessons.marks import learn_from_mark
from strop_processors.lessons.requests import REQUESTS, check_request, grant, review_proposal
from strop_processors.patterns.learner import Patterns
from strop_processors.runs import Runs
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked
from strop_schemas.events.cycles import Tick
from strop_schemas.lessons import IN_BRIEFS, OPEN

if TYPE_CHECKING:
    from strop_processors.agent import Agent


class Lessons(Learner[LessonsState]):
    """Every decision's subject is a lesson id, and its evidence holds the lesson's whole state."""

    name = "lessons"
    # For each failure's cause.
    needs = (Patterns,)
    hears = ("rules_changed", RUNS_ERASED)

    def __init__(self, agent: "Agent", state: LessonsState) -> None:
        super().__init__(agent, state)
        self._book = Book(agent, state)

    def learn(self, runs: Runs) -> None:
        if self.state.lessons and (reporting := runs.has("lessons") | runs.has("withheld_lessons")).any():
            feedback.learn_from_runs(self._book, runs, reporting)

    def check(self, event: Event) -> None:
        if isinstance(event, REQUESTS):
            check_request(self._book, event)

    def handle(self, event: Event | Correction) -> None:
        book = self._book
        if isinstance(event, REQUESTS):
            grant(book, event)
        elif isinstance(event, Tick):
            self.state.cycle += 1
            for lesson in book.open_lessons("agent"):
                if lesson.state.status == "candidate":
                    review_proposal(book, lesson)
        elif isinstance(event, Correction) and isinstance(event.event, RunMarked) and event.before and event.after:
            if event.before.success != event.after.success and event.run_place:
                feedback.correct(book, event.after, event.run_place)
            learn_from_mark(book, event.after, event.event)

    def hear(self, decision: Decision) -> None:
        """Take out what an erasure has garbled, and what the first rules let in that no operator had read."""
        for lesson in [it for it in self.state.lessons.values() if it.state.status in OPEN]:
            state = lesson.state
            if PSEUDONYM.search(repr((state.text, state.quote, state.task, state.context))):
                self._book.move(lesson, "retired", "some of its words were erased")
            elif state.needs_approval and state.source in ("pattern", "win"):
                self._book.move(lesson, "retired", f"a {state.source} is no longer a source of lessons")
            elif state.needs_approval and state.status in IN_BRIEFS:
                self._book.move(lesson, "proposed", "it quotes error text, which an operator must read first")

    def reports(self) -> Iterable[Report]:
        return self._book.reports() if self._book.changed else ()

    def standing(self) -> dict[str, Any]:
        states = (lesson.state for lesson in self.state.lessons.values() if lesson.state.status in IN_BRIEFS)
        return {
            "lessons": {
                it.lesson_id: {"status": it.status, "text": it.text, "quote": it.quote, "task": it.task}
                for it in sorted(states, key=lambda it: it.lesson_id)
            }
        }

    def adopt(self, decisions: Sequence[Decision]) -> None:
        self._book.adopt(decisions)
