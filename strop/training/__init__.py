"""Runs a user's own commands, strategy by task, and logs the results as an experiment."""
