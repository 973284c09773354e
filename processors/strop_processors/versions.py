"""The versions of the fold. They stand apart from the learners, so that reading them does not load River."""

# Raise it with any change that could alter a decision on the same events.
RULES_VERSION = 2

# Raise it when a learner's attributes change. Snapshots of another version are ignored, and the log is folded again.
SNAPSHOT_VERSION = 3
