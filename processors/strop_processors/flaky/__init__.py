"""Flaky tests: which failures say nothing about the code, and which of them should not block a build."""
