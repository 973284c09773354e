"""The learners, in the order in which they see each event. One may look up those before it as it is made."""

from strop_processors.learner import Learner

# Raise it with any change that could alter a decision on the same events.
RULES_VERSION = 1

LEARNERS: tuple[type[Learner], ...] = (
    # What a failure is.
    # Whether it means anything.
    # Which strategy is better.
    # What to tell the agent.
    # How the agent is doing.
)
