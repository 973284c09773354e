"""Flaky tasks: which failures say nothing about the code."""
