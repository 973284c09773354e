"""Measures over equal stretches of each agent's runs, for trends and sparklines.

Stretches go by the order of events, since runs need not have times, and a whole file may arrive in one instant.
"""

from collections.abc import Collection

from strop.formats import Row
from strop.server.dashboard.window import Window

_STRETCHES = """
SELECT agent, intDiv((place - span.first) * span.count, span.last - span.first + 1) AS stretch,
    count() AS run_count, max(place) AS last_place, {measures}
FROM runs
JOIN (
    SELECT agent, min(place) AS first, max(place) AS last,
        least({most}, greatest(1, toUInt64(sqrt(count()) * 0.7))) AS count
    FROM run_positions WHERE agent IN {{agents:Array(String)}} GROUP BY agent
) AS span USING agent
GROUP BY agent, stretch ORDER BY agent, stretch
"""


def stretches(window: Window, agents: Collection[str], most: int, measures: str) -> dict[str, list[Row]]:
    """For each agent, oldest first. `measures` is a list of SQL aggregates over `runs`."""
    found: dict[str, list[Row]] = {agent: [] for agent in agents}
    if agents:
        sql = _STRETCHES.format(measures=measures, most=most)
        for row in window.query(sql, agents=list(found)):
            found[row["agent"]].append(row)
    return found
