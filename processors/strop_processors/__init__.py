"""The fold: pure learners that turn an agent's events into decisions."""
