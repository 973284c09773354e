"""Failure patterns: what keeps failing, and why."""
