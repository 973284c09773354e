"""What a store has learned, in a form by which two stores can be compared."""

_CONTENTS = {
    "runs": "SELECT * EXCEPT (time, log_partition, log_offset) FROM runs ORDER BY agent, place",
    "decisions": "SELECT * EXCEPT time FROM decisions ORDER BY agent, seq",
    "reports": "SELECT * EXCEPT place FROM reports ORDER BY kind, agent, key",
}


def contents(query):
    """Everything but where and when it was logged."""
    return {name: query(sql) for name, sql in _CONTENTS.items()}
