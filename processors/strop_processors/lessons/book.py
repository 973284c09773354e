"""An agent's lessons, within bounds, and the decisions that record each change of status."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field
from msgspec.structs import asdict

from strop_processors.learner import Report
from strop_processors.lessons.canary import Canary
from strop_processors.lessons.lesson import Lesson
from strop_processors.lessons.trust import Trust
from strop_processors.outcomes.task_means import TaskMeans
from strop_schemas.decision import Decision
from strop_schemas.lessons import OPEN, LessonState, Source, Status, lesson_state_of
from strop_schemas.rows.lessons import LessonRow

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


class Expectations(Struct):
    """What each task's success is expected to be, and the runs that have not been learned into that yet."""

    model: TaskMeans = field(default_factory=TaskMeans)
    tasks: list[int] = []
    outcomes: list[bool] = []


class LessonsState(Struct):
    lessons: dict[str, Lesson] = {}
    # The open cycle. The lessons that enter briefs in it are one batch.
    cycle: int = 1
    # Made with the first run that reports a lesson.
    expectations: Expectations | None = None


class Book:
    def __init__(self, agent: "Agent", state: LessonsState) -> None:
        self.agent, self.state, self.lessons = agent, state, state.lessons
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
        if len(rivals := self.open_lessons(state.source)) >= MOST_OPEN:
            if (candidate := next((it for it in rivals if it.state.status == "candidate"), None)) is None:
                return None
            self._drop(candidate)
        lesson = self.lessons[state.lesson_id] = Lesson(state)
        self.touch(lesson)
        return lesson

    def touch(self, lesson: Lesson) -> None:
        self.changed[lesson.state.lesson_id] = None

    def move(self, lesson: Lesson, status: Status, reason: str, *, reversible: bool = False, **evidence: Any) -> None:
        before, lesson.reason, lesson.is_reversible = lesson.state.status, reason, reversible
        canary = lesson.canary if status == "canary" else None
        lesson.change(status=status, share=canary.share if canary else None, retest=bool(canary and canary.is_retest))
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
        words = state.text[:_SUMMARY_CHARS] + "…" * (len(state.text) > _SUMMARY_CHARS)
        evidence |= asdict(lesson.row()) | {"lesson": state}
        self.agent.decide(
            kind, state.lesson_id, f'Lesson {state.lesson_id} {news} ("{words}")', evidence, task=state.task
        )
        self.touch(lesson)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        """A lesson that the new rules made and the record does not hold is a candidate again."""
        recorded = {state.lesson_id: (state, it.evidence) for it in decisions if (state := lesson_state_of(it))}
        for lesson_id, lesson in self.lessons.items():
            if lesson_id not in recorded:
                lesson.change(status="candidate", share=None, batch=None, retest=False)
                lesson.reason = "the earlier rules did not make it, so it needs an approval"
                self.touch(lesson)
        for lesson_id, (state, facts) in recorded.items():
            self._restore(self.lessons.setdefault(lesson_id, Lesson(state)), state, facts)
        self._trim()

    def reports(self) -> Iterator[Report]:
        changed, self.changed = self.changed, {}
        for lesson_id in changed:
            lesson = self.lessons.get(lesson_id)
            yield Report(LessonRow.KIND, lesson_id, lesson.row() if lesson else None)

    def _restore(self, lesson: Lesson, state: LessonState, facts: dict[str, Any]) -> None:
        lesson.state, lesson.reason, lesson.is_reversible = state, facts["reason"], False
        self.touch(lesson)
        if state.status != "candidate":
            # The first rules named them `support`.
            run_ids = facts["run_ids"] if "run_ids" in facts else facts["support"]
            lesson.support, lesson.ci_runs = lesson.support or list(run_ids), facts["ci_runs"]
        canary, trust = lesson.canary, lesson.trust
        if state.status == "forgotten":
            self._drop(lesson)
        elif state.share and not (canary and (canary.share, canary.is_retest) == (state.share, state.retest)):
            lesson.canary, lesson.trust = Canary(state.share, self.agent.place, is_retest=state.retest), None
        elif state.status == "active" and (trust is None or trust.value < self.agent.policy.lesson_min_trust):
            lesson.trust = Trust.against(lesson.successes[False], lesson.runs[False], state.trust)
            lesson.active_since = self.agent.place

    def _drop(self, lesson: Lesson) -> None:
        del self.lessons[lesson.state.lesson_id]
        self.touch(lesson)

    def _trim(self) -> None:
        """The oldest go first, but those that an operator took out last: their record keeps them out."""
        closed = [it for it in self.lessons.values() if it.state.status not in OPEN]
        for lesson in sorted(closed, key=lambda it: it.state.status != "retired")[:-MOST_CLOSED]:
            self._drop(lesson)
