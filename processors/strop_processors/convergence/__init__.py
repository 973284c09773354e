"""Convergence: what a change fixed and broke, and when to stop iterating."""
