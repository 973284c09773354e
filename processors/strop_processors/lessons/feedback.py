"""What runs that report their lessons say about them."""

from collections.abc import Iterator

import numpy as np

from strop_processors.lessons.book import Book, Expectations
from strop_processors.lessons.canary import Canary, at_least
from strop_processors.lessons.lesson import Lesson
from strop_processors.lessons.promotion import judge_canary, retest
from strop_processors.lessons.trust import Trust
from strop_processors.runs import Runs
from strop_schemas.canonical import key_of
from strop_schemas.columns import Mask
from strop_schemas.run import CI_SOURCE, Run

# Briefs hear of trust once it has moved this far and the lesson's runs have doubled, so the notices stay few.
_TRUST_STEP = 0.2
_BLOCK_RUNS = 100


def learn_from_runs(book: Book, runs: Runs, reporting: Mask) -> None:
    expectations = book.state.expectations = book.state.expectations or Expectations()
    rows = reporting.nonzero()[0]
    while len(rows):
        block, rows = np.split(rows, [_BLOCK_RUNS - len(expectations.tasks)])
        tasks = runs.keys("task")[block]
        for row, expected in zip(block.tolist(), expectations.model.predict(tasks).tolist(), strict=True):
            _learn_run(book, runs.at(row), expected, is_outage=runs.causes[row] == "environment")
        expectations.tasks += tasks.tolist()
        expectations.outcomes += runs.success[block].tolist()
        if len(expectations.tasks) == _BLOCK_RUNS:
            expectations.model.learn(np.array(expectations.tasks, np.uint64), np.array(expectations.outcomes, float))
            expectations.tasks, expectations.outcomes = [], []


def correct(book: Book, run: Run, place: int) -> None:
    """The run was counted with the opposite outcome. Today's prediction stands in for the one made then."""
    if (expectations := book.state.expectations) is None:
        return
    expected = float(expectations.model.predict(np.array([key_of(run.task)], np.uint64))[0])
    for lesson, given in _lessons_of(book, run):
        canary, trust = lesson.canary, lesson.trust
        lesson.successes[given] = min(max(lesson.successes[given] + (1 if run.success else -1), 0), lesson.runs[given])
        if trust and given and place > lesson.active_since and lesson.state.status == "active":
            trust.take_back(not run.success)
            trust.add(run.success)
            _judge_trust(book, lesson, trust)
        elif canary and canary.since < place <= canary.until:
            canary.swap(given, (not run.success) - expected, run.success - expected)
            _reconsider_canary(book, lesson, canary, run.run_id)


def _learn_run(book: Book, run: Run, expected: float, is_outage: bool) -> None:
    """A canary counts every run, as an experiment does. Trust has no control group, so it excuses an outage."""
    for lesson, given in _lessons_of(book, run):
        lesson.runs[given] += 1
        lesson.successes[given] += run.success
        status = lesson.state.status
        if status == "canary" and lesson.canary:
            lesson.canary.add(given, run.success - expected, run.source == CI_SOURCE, book.agent.place)
            judge_canary(book, lesson, lesson.canary)
        elif status == "active" and lesson.trust and given and not is_outage:
            lesson.trust.add(run.success)
            _judge_trust(book, lesson, lesson.trust)


def _lessons_of(book: Book, run: Run) -> Iterator[tuple[Lesson, bool]]:
    """Each once, however often the run names it, with whether the run was given it."""
    named = dict.fromkeys(run.withheld_lessons or (), False) | dict.fromkeys(run.lessons or (), True)
    for lesson_id, given in named.items():
        if lesson := book.lessons.get(lesson_id):
            book.changed[lesson_id] = None
            yield lesson, given


def _judge_trust(book: Book, lesson: Lesson, trust: Trust) -> None:
    floor, runs = book.agent.policy.lesson_min_trust, lesson.runs[True]
    if trust.value < floor:
        retest(book, lesson, at_least("trust", "Trust in it", trust.value, floor))
    elif runs >= lesson.next_notice and abs(trust.value - lesson.state.trust) >= _TRUST_STEP:
        lesson.next_notice = 2 * runs
        book.announce(lesson, "lesson_trust_changed", f"now has trust {trust.value:.2f}")


def _reconsider_canary(book: Book, lesson: Lesson, canary: Canary, run_id: str) -> None:
    policy, status = book.agent.policy, lesson.state.status
    if status == "canary":
        judge_canary(book, lesson, canary)
    elif lesson.is_reversible and not (canary.harms(policy) if status == "retired" else canary.passes(policy)):
        lesson.checks, lesson.trust = canary.checks(policy), None
        book.move(lesson, "canary", f"with run {run_id} corrected, its canary is undecided again")
