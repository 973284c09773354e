"""The versions of the fold. They stand apart from the learners, so that reading them does not load River."""

# Raise it with any change that could alter a decision on the same events, and list it in that learner's `restarts`.
RULES_VERSION = 2

# Of the snapshot's own format: each learner's state has its own version. With another, the log is folded again.
SNAPSHOT_VERSION = 3
