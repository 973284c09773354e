"""Moved to `strop.client.briefs`."""

from strop.client.briefs import BUDGET, Brief, Briefs

__all__ = ["BUDGET", "Brief", "Briefs"]
