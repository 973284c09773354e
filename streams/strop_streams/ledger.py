"""Moved to `recorded`."""

from strop_streams.recorded import newer_rules

__all__ = ["newer_rules"]
