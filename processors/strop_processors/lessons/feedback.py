"""What runs that report their lessons say about them."""

from collections.abc import Iterator

from msgspec import Struct

from strop_processors.flaky.learner import ENVIRONMENT_CAUSE
from strop_processors.lessons.book import Book
from strop_processors.lessons.canary import Canary
from strop_processors.lessons.checks import LessonCheck
from strop_processors.lessons.lesson import Lesson
from strop_processors.lessons.promotion import judge_canary
from strop_processors.lessons.replay import cause_of
from strop_processors.lessons.trust import Trust
from strop_processors.outcomes.task_model import TaskModel
from strop_processors.recent_runs import WHOLE_RUNS, newest
from strop_schemas.run import CI_SOURCE, Run

# Briefs hear of trust once it has moved this far and the lesson's runs have doubled, so the notices stay few.
TRUST_STEP = 0.2


class Counted(Struct, gc=False):
    """How a run was counted, so that a mark can take it back."""

    place: int | None
    expected: float
    is_outage: bool


class Feedback:
    __slots__ = ("book", "counted", "model")

    def __init__(self, book: Book) -> None:
        self.book, self.model = book, TaskModel()
        self.counted: dict[str, Counted] = {}

    def learn(self, run: Run, place: int, cause: str | None) -> None:
        """A canary counts every run, as an experiment does. Trust has no control group, so it excuses an outage."""
        success, is_outage = run.success, cause == ENVIRONMENT_CAUSE
        expected = self.model.learn(run.task, float(success))
        self.counted[run.run_id] = Counted(place, expected, is_outage)
        if len(self.counted) > 2 * WHOLE_RUNS:
            self.counted = newest(self.counted, WHOLE_RUNS)
        for lesson, given in self._lessons_of(run):
            lesson.runs[given] += 1
            lesson.successes[given] += success
            status = lesson.state.status
            if status == "canary" and lesson.canary:
                lesson.canary.add(given, success - expected, run.source == CI_SOURCE, place)
                judge_canary(self.book, lesson, lesson.canary)
            elif status == "active" and lesson.trust and given and not is_outage:
                lesson.trust.add(success)
                self._judge_trust(lesson, lesson.trust)

    def correct(self, before: Run, after: Run) -> None:
        """For a run that is no longer remembered, the present prediction stands in for the one made then."""
        counted = self.counted.get(before.run_id) or Counted(
            None,
            self.model.predict(before.task),
            not before.success and cause_of(self.book.agent, before) == ENVIRONMENT_CAUSE,
        )
        place = counted.place or next(iter(self.counted.values())).place or 0
        for lesson, given in self._lessons_of(before):
            canary, trust, step = lesson.canary, lesson.trust, after.success - before.success
            lesson.successes[given] = min(max(lesson.successes[given] + step, 0), lesson.runs[given])
            if trust and given and place > lesson.active_since:
                if before.success or not counted.is_outage:
                    trust.take_back(before.success)
                if after.success or not counted.is_outage:
                    trust.add(after.success)
                self._reconsider_trust(lesson, trust, before.run_id)
            elif canary and canary.runs and canary.since < place and (counted.place or 0) <= canary.until:
                canary.swap(given, before.success - counted.expected, after.success - counted.expected)
                self._reconsider_canary(lesson, canary, before.run_id)

    def _lessons_of(self, run: Run) -> Iterator[tuple[Lesson, bool]]:
        """Each once, however often the run names it."""
        lessons, changed = self.book.lessons, self.book.changed
        named = dict.fromkeys(run.withheld_lessons or (), False) | dict.fromkeys(run.lessons or (), True)
        for lesson_id, given in named.items():
            if lesson := lessons.get(lesson_id):
                changed[lesson_id] = None
                yield lesson, given

    def _judge_trust(self, lesson: Lesson, trust: Trust) -> None:
        floor, runs = self.book.agent.policy.lesson_min_trust, lesson.runs[True]
        if trust.value < floor:
            lesson.checks = [LessonCheck.at_least("trust", trust.value, floor)]
            self.book.move(lesson, "retired", "runs that were given it failed too often", reversible=True)
        elif runs >= lesson.next_notice and abs(trust.value - lesson.state.trust) >= TRUST_STEP:
            lesson.next_notice = 2 * runs
            self.book.announce(lesson, "lesson_trust_changed", f"now has trust {trust.value:.2f}")

    def _reconsider_trust(self, lesson: Lesson, trust: Trust, run_id: str) -> None:
        check = LessonCheck.at_least("trust", trust.value, self.book.agent.policy.lesson_min_trust)
        if lesson.state.status == "active":
            self._judge_trust(lesson, trust)
        elif lesson.state.status == "retired" and lesson.is_reversible and check.passed:
            lesson.checks = [check]
            self.book.move(lesson, "active", f"with run {run_id} corrected, it is trusted again")

    def _reconsider_canary(self, lesson: Lesson, canary: Canary, run_id: str) -> None:
        policy, status = self.book.agent.policy, lesson.state.status
        if status == "canary":
            judge_canary(self.book, lesson, canary)
            return
        # A lesson that passed its canary and then lost its trust stays retired.
        stands = (lesson.trust is not None or canary.harms(policy)) if status == "retired" else canary.passes(policy)
        if lesson.is_reversible and not stands:
            lesson.checks, lesson.trust = canary.checks(policy), None
            self.book.move(lesson, "canary", f"with run {run_id} corrected, its canary is undecided again")
