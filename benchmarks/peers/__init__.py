"""Other stream processors, on the same topic as `strop worker`."""
