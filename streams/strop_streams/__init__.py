"""The logs, the commit sequence, projections and replay."""
