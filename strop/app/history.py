"""How agents' runs have gone over time."""

from datetime import datetime

from pydantic import Field

from strop.app.core import Filter, Request, Result, Session, TimedListing, question
from strop.app.totals import means, totals
from strop_schemas.fields import Name, Timestamp

_BLOCKS = "SELECT block, sum(runs) AS count, max(NOT ({inside})) AS is_cut FROM {totals} WHERE {where} GROUP BY block"
# By the order of events, since runs need not have times, and a whole file may arrive in one instant. Runs are first
# summed into cells as a rollup sums them, or into narrower ones.
_STRETCHES = """
SELECT agent, sum(t.runs) AS runs, sum(passes) / runs AS success_rate, max(t.last_place) AS last_place,
    max(t.last_time) AS last_time {more}
FROM (
    SELECT *, intDiv(
        (cell - min(cell) OVER own) * least({{points:UInt32}}, greatest(1, toUInt64(sqrt(sum(runs) OVER own) * 0.7))),
        max(last_place) OVER own - min(cell) OVER own + 1
    ) AS stretch
    FROM ({cells})
    WINDOW own AS (PARTITION BY agent)
) AS t
GROUP BY agent, stretch ORDER BY agent, last_place
"""
_CELLS = """
SELECT agent, toInt64(first_place - first_place % least({width}, roundToExp2(1 + intDiv(first_place, 128)))) AS cell,
    max(toInt64(t.last_place)) AS last_place, max(t.last_time) AS last_time, {sums}
FROM {source} WHERE {where} GROUP BY agent, cell
"""
_PRUNED = "SELECT agent, max(last_place) AS place FROM pruned_runs WHERE agent IN {agents:Array(String)} GROUP BY agent"
# While a prune is under way, some runs are among its sums too.
_IS_NOT_PRUNED = "t.first_place > transform(agent, {pruned:Array(String)}, {places:Array(UInt64)}, 0)"
_SUMS = ("runs", "passes")
_AMOUNTS = ("timed", "duration_ms", "priced", "cost_usd", "scored", "score")
_OF_PATTERN = "toInt64(sumIf(t.runs - t.passes, pattern_id = {pattern:String}))"
_PRUNED_OF_PATTERN = """sum(arraySum(mapValues(mapFilter(
    (id, _) -> id = {pattern:String} OR (agent, id) IN (
        SELECT agent, key FROM report_pattern_merge WHERE `into` = {pattern:String}
    ), t.failures
))))"""
_WIDEST_CELL, _CELLS_OF_A_PERIOD = 1_024, 10_000
# A period within so few blocks is read run by run, since their sums would be too coarse for its stretches.
_FEW_BLOCKS = 4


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
    """Agents' runs in stretches of about equal length, oldest first. Those that retention has removed count too."""
    for agent in request.agents:
        session.caller.require_agent(agent)
    period = TimedListing(since=request.since, until=request.until)
    where = Filter(period).between("t.last_time", "t.first_time")
    where.add("agent IN {agents:Array(String)}", agents=request.agents)
    split, width = [], _WIDEST_CELL
    if request.since or request.until:
        inside = Filter(period).between("t.first_time", "t.last_time")
        blocks = session.query(_BLOCKS.format(totals=totals("stretch"), where=where, inside=inside), **where.parameters)
        split = [it["block"] for it in blocks if it["is_cut"] or len(blocks) <= _FEW_BLOCKS]
        width = min(width, 1 + sum(it["count"] for it in blocks) // _CELLS_OF_A_PERIOD)
    sums = ", ".join(f"toFloat64(sum(t.{name})) AS {name}" for name in _SUMS + _AMOUNTS * request.amounts)
    more = f", {means('mean_')}" if request.amounts else ""
    if request.pattern_id:
        more += ", sum(of_pattern) AS in_pattern"

    def cells(source: str, condition: object, of_pattern: str) -> str:
        columns = f"{sums}, {of_pattern} AS of_pattern" if request.pattern_id else sums
        return _CELLS.format(width=width, sums=columns, source=source, where=condition)

    parts = []
    if pruned := session.query(_PRUNED, agents=request.agents):
        parts.append(cells("pruned_runs AS t", where, _PRUNED_OF_PATTERN))
        where.add(_IS_NOT_PRUNED, pruned=[it["agent"] for it in pruned], places=[it["place"] for it in pruned])
    parts.append(cells(totals("stretch", split, with_scores=request.amounts), where, _OF_PATTERN))
    sql = _STRETCHES.format(cells="UNION ALL".join(parts), more=more)
    return session.rows(Stretch, sql, points=request.points, pattern=request.pattern_id or "", **where.parameters)
