"""An agent's lessons, within bounds, and the decisions that record each change of status."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from strop_processors.learner import Report
from strop_processors.lessons.canary import Canary
from strop_processors.lessons.lesson import Lesson
from strop_processors.lessons.trust import Trust
from strop_schemas.decision import Decision
from strop_schemas.lessons import LESSON, OPEN, LessonState, Source, Status, lesson_state_of

if TYPE_CHECKING:
    from strop_processors.agent import Agent

# Each source has room of its own, so that none can crowd out another.
MOST_OPEN = 50
MOST_CLOSED = 200

_SUMMARY_CHARS = 120
_KIND_AND_VERB: dict[Status, tuple[str, str]] = {
    "candidate": ("lesson_withdrawn", "is withdrawn"),
    "proposed": ("lesson_proposed", "is proposed"),
    "canary": ("lesson_canary_started", "goes into a share of briefs"),
    "active": ("lesson_promoted", "is promoted"),
    "retired": ("lesson_retired", "retires"),
    "rejected": ("lesson_rejected", "is rejected"),
    "rolled_back": ("lesson_rolled_back", "is rolled back"),
    "forgotten": ("lesson_forgotten", "is forgotten"),
}


class Book:
    __slots__ = ("agent", "by_pattern", "changed", "lessons")

    def __init__(self, agent: "Agent") -> None:
        self.agent = agent
        self.lessons: dict[str, Lesson] = {}
        self.by_pattern: dict[str, Lesson] = {}
        self.changed: dict[str, None] = {}

    def open_lessons(self, source: Source) -> list[Lesson]:
        return [it for it in self.lessons.values() if it.state.source == source and it.state.status in OPEN]

    def has_room(self, source: Source) -> bool:
        """A candidate gives way to a newcomer."""
        return sum(it.state.status != "candidate" for it in self.open_lessons(source)) < MOST_OPEN

    def enter(self, state: LessonState) -> Lesson | None:
        """The lesson with this id, made if it is new. None if its source has no room."""
        if known := self.lessons.get(state.lesson_id):
            return known
        if len(self.lessons) >= MOST_OPEN and len(rivals := self.open_lessons(state.source)) >= MOST_OPEN:
            candidates = [it for it in rivals if it.state.status == "candidate"]
            if not candidates:
                return None
            self._drop(min(candidates, key=lambda it: len(it.support)))
        return self._keep(Lesson(state))

    def touch(self, lesson: Lesson) -> None:
        self.changed[lesson.state.lesson_id] = None

    def move(self, lesson: Lesson, status: Status, reason: str, *, reversible: bool = False, **evidence: Any) -> None:
        before, lesson.reason, lesson.is_reversible = lesson.state.status, reason, reversible
        lesson.change(status=status, share=lesson.canary.share if lesson.canary and status == "canary" else None)
        kind, verb = _KIND_AND_VERB[status]
        self.announce(lesson, kind, f"{verb}: {reason}", before=before, **evidence)
        if status == "forgotten":
            self._drop(lesson)
        elif status not in OPEN:
            self._trim()

    def announce(self, lesson: Lesson, kind: str, news: str, **evidence: Any) -> None:
        if lesson.trust:
            lesson.change(trust=round(lesson.trust.value, 3))
        state = lesson.state
        words = state.quote or state.text
        summary = f'Lesson {state.lesson_id} {news} ("{words[:_SUMMARY_CHARS]}{"…" * (len(words) > _SUMMARY_CHARS)}")'
        evidence |= lesson.figures() | {LESSON: state}
        self.agent.decide(kind, state.lesson_id, summary, evidence, task=state.task)
        self.touch(lesson)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        """What the new rules learned and the record does not hold is a candidate again, or is dropped."""
        unrecorded, recorded = dict(self.lessons), {}
        for decision in decisions:
            if (state := lesson_state_of(decision)) is None:
                continue
            unrecorded.pop(state.lesson_id, None)
            if (lesson := self.lessons.get(state.lesson_id)) is None:
                lesson = self._keep(Lesson(state))
            lesson.state, lesson.reason = state, decision.evidence["reason"]
            recorded[state.lesson_id] = lesson, decision.evidence
        for lesson, facts in recorded.values():
            self._restore(lesson, facts)
        for lesson in unrecorded.values():
            lesson.change(status="candidate", share=None, batch=None)
            self.touch(lesson)
        self._trim()

    def reports(self) -> Iterator[Report]:
        changed, self.changed = self.changed, {}
        for lesson_id in changed:
            lesson = self.lessons.get(lesson_id)
            yield Report(LESSON, lesson_id, lesson.row() if lesson else None)

    def _restore(self, lesson: Lesson, facts: dict[str, Any]) -> None:
        state, place = lesson.state, self.agent.place
        self.touch(lesson)
        lesson.is_reversible = False
        if state.status != "candidate":
            lesson.support, lesson.ci_runs = lesson.support or dict(facts["support"]), facts["ci_runs"]
        if state.status == "forgotten":
            self._drop(lesson)
        elif state.share and not (lesson.canary and lesson.canary.share == state.share):
            lesson.canary = Canary(state.share, place)
        elif state.status == "active" and lesson.trust is None:
            lesson.trust, lesson.active_since = Trust(lesson.successes[False], lesson.runs[False], state.trust), place
        elif state.status == "active" and lesson.trust and lesson.trust.value < self.agent.policy.lesson_min_trust:
            lesson.trust.value = state.trust

    def _keep(self, lesson: Lesson) -> Lesson:
        self.lessons[lesson.state.lesson_id] = lesson
        if lesson.state.source == "pattern":
            self.by_pattern[lesson.state.origin["pattern_id"]] = lesson
        self.touch(lesson)
        return lesson

    def _drop(self, lesson: Lesson) -> None:
        del self.lessons[lesson.state.lesson_id]
        self.by_pattern.pop(lesson.state.origin.get("pattern_id", ""), None)
        self.touch(lesson)

    def _trim(self) -> None:
        """The oldest go first, but those that an operator took out last: their record keeps them out."""
        closed = [it for it in self.lessons.values() if it.state.status not in OPEN]
        for lesson in sorted(closed, key=lambda it: it.state.status != "retired")[:-MOST_CLOSED]:
            self._drop(lesson)
