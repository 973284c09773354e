"""The learners, in the order in which they see each event."""

from collections.abc import Sequence
from typing import Any

from strop_processors.convergence.learner import Convergence
from strop_processors.cycles.learner import Cycles
from strop_processors.experiments.learner import Experiments
from strop_processors.flaky.learner import Flaky
from strop_processors.learner import Learner
from strop_processors.lessons.learner import Lessons
from strop_processors.opportunities.learner import Opportunities
from strop_processors.patterns.learner import Patterns
from strop_processors.regressions.learner import Regressions


def in_order(*kinds: type[Learner[Any]]) -> Sequence[type[Learner[Any]]]:
    """Raises TypeError unless each comes after all that it needs."""
    for position, kind in enumerate(kinds):
        for needed in kind.needs:
            if needed not in kinds[:position]:
                raise TypeError(f"{kind.__name__} needs {needed.__name__}, which must be registered before it")
    return kinds


LEARNERS = in_order(
    # What a failure is, and whether it means anything.
    Patterns,
    Flaky,
    # Which strategy is better, and what to tell the agent.
    Experiments,
    Lessons,
    Opportunities,
    # How the agent is doing.
    Regressions,
    Cycles,
    Convergence,
)
