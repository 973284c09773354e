"""Projections in ClickHouse, or in chDB through the same client and SQL."""
