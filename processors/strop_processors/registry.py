"""The learners, in the order in which they see each event. One may look up those before it as it is made."""

from strop_processors.convergence.learner import Convergence
from strop_processors.cycles.learner import Cycles
from strop_processors.experiments.learner import Experiments
from strop_processors.flaky.learner import Flaky
from strop_processors.gate.learner import Gate
from strop_processors.learner import Learner
from strop_processors.lessons.learner import Lessons
from strop_processors.opportunities.learner import Opportunities
from strop_processors.patterns.learner import Patterns
from strop_processors.quarantine.learner import Quarantine

LEARNERS: tuple[type[Learner], ...] = (
    # What a failure is.
    Patterns,
    # Whether it means anything.
    Flaky,
    Quarantine,
    # Which strategy is better.
    Experiments,
    Gate,
    # What to tell the agent.
    Lessons,
    # How the agent is doing.
    Opportunities,
    Cycles,
    Convergence,
)
