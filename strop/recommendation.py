"""Moved to `strop.client.recommendations`."""

from strop.client.recommendations import Recommendation, Recommendations, context_of

__all__ = ["Recommendation", "Recommendations", "context_of"]
