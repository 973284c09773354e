"""Notices when an agent's success, score, cost or duration moves to a new level."""
