"""The Model Context Protocol: a few operations of `strop.app` as tools for a coding agent."""
