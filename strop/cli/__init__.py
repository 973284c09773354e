"""The `strop` command: its options, and how results print."""
