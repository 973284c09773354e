"""Quarantine: tasks whose failures should not block a build."""
