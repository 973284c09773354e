"""Randomised comparisons of strategies."""
