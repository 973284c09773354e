"""Runs, and the events that were rejected."""

from strop.formats import Row
from strop.server.dashboard.visit import Visit
from strop.server.dashboard.window import window_of

FILTERS = ("task", "strategy", "experiment", "revision", "source", "pattern_id", "cause", "run_id")

_OUTCOMES = {"": "true", "passed": "success", "failed": "NOT success"}
_CAUSES = 5
_SHOWN_CHARS = 4_000

# The page's runs are found on few columns, and then read in full by the table's key.
_POSITIONS = "SELECT log_partition, log_offset, time FROM runs WHERE {where}"
_IN_FULL = """
SELECT * FROM runs WHERE log_partition IN {partitions:Array(UInt16)} AND log_offset IN {offsets:Array(UInt64)}
"""
_REJECTED = f"""
SELECT time, agent, origin, cause, leftUTF8(raw, {_SHOWN_CHARS}) AS start, lengthUTF8(raw) > {_SHOWN_CHARS} AS is_cut,
    log_partition, log_offset
FROM rejected_events
"""


def runs(visit: Visit) -> Row:
    window = window_of(visit, visit.agent, visit.number("near") or None, after=0.1)
    where, values = visit.where(*FILTERS, searched="error task run_id")
    where += f" AND {_OUTCOMES[visit.choice('outcome', _OUTCOMES)]}"
    listing = window.listing(visit, _POSITIONS.format(where=where), values, "time DESC, log_offset DESC, log_partition")
    if positions := [(row["log_partition"], row["log_offset"]) for row in listing]:
        partitions, offsets = map(list, zip(*positions, strict=True))
        rows = visit.store.query(_IN_FULL, partitions=partitions, offsets=offsets)
        found = {(row["log_partition"], row["log_offset"]): row for row in rows}
        listing.rows = [found[position] for position in positions if position in found]
    return {"runs": listing, "filters": FILTERS, "window": window}


def rejected(visit: Visit) -> Row:
    where, values = visit.where("agent", "cause", searched="cause origin raw")
    causes = f"SELECT cause, count() AS count FROM rejected_events WHERE {where} GROUP BY cause"
    return {
        "events": visit.listing(f"{_REJECTED} WHERE {where}", values, "time DESC, log_offset DESC, log_partition"),
        "causes": visit.store.query(f"{causes} ORDER BY count DESC, cause LIMIT {_CAUSES}", **values),
    }
