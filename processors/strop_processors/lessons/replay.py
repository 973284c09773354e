"""The replay check: whether logged runs support a lesson. It shows that a problem is real, not that advice helps."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from strop_processors.experiments.learner import Experiments
from strop_processors.flaky.learner import ENVIRONMENT_CAUSE, FLAKE_CAUSE, Flaky
from strop_processors.lessons.checks import LessonCheck
from strop_processors.lessons.lesson import Lesson
from strop_processors.patterns.learner import Patterns
from strop_schemas.events.lessons import CITED_RUNS
from strop_schemas.lessons import LessonState
from strop_schemas.run import Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

# Failures that the agent could not have avoided.
TEACH_NOTHING = frozenset((FLAKE_CAUSE, ENVIRONMENT_CAUSE, "test_bug"))
REPLAYED_RUNS = 500


def replay_checks(agent: "Agent", lesson: Lesson) -> list[LessonCheck]:
    origin = lesson.state.origin
    match lesson.state.source:
        case "pattern":
            # A pattern that was put out of memory stands as it last did.
            pattern = agent.learner(Patterns).patterns.get(origin["pattern_id"])
            return [
                LessonCheck.holds("pattern_stands", pattern is None or pattern.reported),
                LessonCheck.holds("cause_is_avoidable", pattern is None or pattern.cause not in TEACH_NOTHING),
                LessonCheck.at_least("supporting_runs", len(lesson.support), agent.policy.lesson_support),
            ]
        case "win":
            experiment = agent.learner(Experiments).experiments.get(origin["experiment"])
            if experiment is None:
                return [LessonCheck.holds("win_stands", lesson.state.status != "candidate")]
            return [
                LessonCheck.holds("win_stands", experiment.sample.arms[origin["strategy"]].status == "won"),
                # Told to every arm, the lesson would blur the comparison that is still going on.
                LessonCheck.holds("experiment_ended", experiment.result is not None),
            ]
        case "operator":
            return []
        case _:
            return [LessonCheck.at_least("supporting_runs", len(lesson.support), 1)]


def is_flaky(agent: "Agent", task: str | None) -> bool:
    known = agent.learner(Flaky).tasks.by_name.get(task or "")
    return known is not None and (known.flagged or known.quarantined)


def cause_of(agent: "Agent", failure: Run) -> str:
    pattern = agent.learner(Patterns).pattern_of(failure)
    return pattern.cause if pattern else "unknown"


def latest_in_scope(agent: "Agent", state: LessonState) -> Iterator[Run]:
    """Newest first, with their marks applied."""
    return (run for run in agent.recent_runs.latest(REPLAYED_RUNS) if state.applies_to(run.task, run.context))


def runs_behind_proposal(agent: "Agent", lesson: Lesson) -> list[Run]:
    """A caution rests on failures, a procedure on successes, and a fact on either."""
    state = lesson.state

    def supports(run: Run) -> bool:
        if run.success:
            return state.kind != "caution"
        return state.kind != "procedure" and not is_flaky(agent, run.task) and cause_of(agent, run) not in TEACH_NOTHING

    cited = (run for run in map(agent.recent_runs.get, lesson.cited) if run and state.applies_to(run.task, run.context))
    return list(islice(filter(supports, cited if lesson.cited else latest_in_scope(agent, state)), CITED_RUNS))


def record_without(agent: "Agent", lesson: Lesson) -> tuple[int, int]:
    """The successes and the number of the latest runs in its scope that were not given it, outages aside."""
    outcomes = [
        run.success
        for run in latest_in_scope(agent, lesson.state)
        if lesson.state.lesson_id not in (run.lessons or ())
        and (run.success or cause_of(agent, run) != ENVIRONMENT_CAUSE)
    ]
    return sum(outcomes), len(outcomes)
