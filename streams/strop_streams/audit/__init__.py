"""Checks and questions that are answered by folding the log again."""
