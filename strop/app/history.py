"""How agents' runs have gone over time."""

from datetime import datetime

from pydantic import Field

from strop.app.core import Filter, Request, Result, Session, TimedListing, question
from strop_schemas.fields import Name, Timestamp

# By the order of events, since runs need not have times, and a whole file may arrive in one instant.
_STRETCHES = """
SELECT agent, count() AS runs, avg(success) AS success_rate, max(place) AS last_place, max(time) AS last_time {more}
FROM runs
JOIN (
    SELECT agent, min(place) AS first, max(place) AS last,
        least({{points:UInt32}}, greatest(1, toUInt64(sqrt(count()) * 0.7))) AS count
    FROM run_positions WHERE {where} GROUP BY agent
) AS span USING agent
WHERE {where}
GROUP BY agent, intDiv((place - span.first) * span.count, span.last - span.first + 1) ORDER BY agent, last_place
"""
_AMOUNTS = ", avg(duration_ms) AS mean_duration_ms, avg(cost_usd) AS mean_cost_usd, avg(score) AS mean_score"
_OF_PATTERN = ", countIf(pattern_id = {pattern:String} AND NOT success) AS in_pattern"


class Stretch(Result):
    """Consecutive runs of one agent."""

    agent: str
    runs: int
    success_rate: float
    last_place: int
    last_time: datetime
    mean_duration_ms: float | None = None
    mean_cost_usd: float | None = None
    mean_score: float | None = None
    in_pattern: int | None = Field(None, description="The failures of the pattern that was asked for.")


class GetHistory(Request):
    agents: list[Name] = Field(max_length=200)
    points: int = Field(40, ge=1, le=500, description="The most stretches for an agent.")
    amounts: bool = Field(False, description="Also the means of duration, cost and score.")
    pattern_id: Name | None = None
    since: Timestamp | None = None
    until: Timestamp | None = None


@question()
def get_history(session: Session, request: GetHistory) -> list[Stretch]:
    """Agents' runs in equal stretches, oldest first."""
    for agent in request.agents:
        session.caller.require_agent(agent)
    where = Filter(TimedListing(since=request.since, until=request.until)).between("time")
    where.add("agent IN {agents:Array(String)}", agents=request.agents)
    sql = _STRETCHES.format(where=where, more=_AMOUNTS * request.amounts + _OF_PATTERN * bool(request.pattern_id))
    return session.rows(Stretch, sql, points=request.points, pattern=request.pattern_id or "", **where.parameters)
