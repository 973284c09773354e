"""ClickHouse's HTTP interface over chDB, so that tests use the real HTTP client where no server can be installed."""
