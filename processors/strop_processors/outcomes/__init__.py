"""Predictions of a run's outcome, and tests that stay valid however often they are looked at."""
