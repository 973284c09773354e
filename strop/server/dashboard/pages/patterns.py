"""What keeps failing, and one pattern in detail."""

from typing import get_args

from strop.formats import Row
from strop.server.dashboard.charts import Chart, Series
from strop.server.dashboard.stretches import stretches
from strop.server.dashboard.visit import Visit, first_of, together
from strop.server.dashboard.window import Window, window_of
from strop_schemas.policy.patterns import Cause

_SPARKLINE_POINTS = 20
_CHART_POINTS = 40
_DECISIONS = 8

# Those two would read every run.
_PATTERNS = "SELECT * EXCEPT (first_seen, last_seen) FROM patterns"
_COUNTS = "sumMapIf(map(assumeNotNull(pattern_id), 1), pattern_id IS NOT NULL AND NOT success) AS counts"
_ONE = "agent = {agent:String} AND pattern_id = {id:String}"
# A link to a pattern that was merged leads to the one that took it in.
_SURVIVOR = """
SELECT JSONExtractString(body, 'into') AS id FROM reports
WHERE kind = 'pattern_merge' AND agent = {agent:String} AND key = {id:String}
"""
_CONCENTRATIONS = f"""
SELECT * FROM pattern_concentrations WHERE {_ONE} ORDER BY dimension, evidence DESC, value LIMIT 5 BY dimension
"""
_ITS_DECISIONS = """
SELECT decision_id, agent, seq, kind, summary, time FROM decisions
WHERE agent = {agent:String} AND subject = {id:String}
"""


def patterns(visit: Visit) -> Row:
    where, values = visit.where("agent", "cause", "trend", searched="template category pattern_id")
    shown = "count > 0" if visit.text("show") == "all" else "reported"
    window = window_of(visit, visit.agent)
    listing = window.listing(visit, f"{_PATTERNS} WHERE {where} AND {shown}", values, "count DESC, agent, pattern_id")
    _add_trends(window, listing.rows, _SPARKLINE_POINTS)
    return {"patterns": listing, "causes": get_args(Cause), "window": window}


def pattern(visit: Visit) -> Row:
    missing = f"The agent “{visit.agent}” has no pattern with the id “{visit.text('id')}”."
    which = {"agent": visit.agent, "id": visit.text("id")}
    which |= next(iter(visit.store.query(_SURVIVOR, **which)), {})
    window = window_of(visit, visit.agent)
    return {"window": window} | together(
        lambda: _with_chart(window, first_of(window.query(f"{_PATTERNS} WHERE {_ONE}", **which), missing)),
        lambda: {"concentrations": window.query(_CONCENTRATIONS, **which)},
        lambda: {"decisions": visit.listing(_ITS_DECISIONS, which, "seq DESC", size=_DECISIONS)},
    )


def _with_chart(window: Window, row: Row) -> Row:
    trend = _add_trends(window, [row], _CHART_POINTS)[row["agent"]]
    names = [f"{it['counts'].get(row['pattern_id'], 0):,} of {it['run_count']:,} runs" for it in trend]
    series = [Series("Share of runs", row["rates"], "bad", "bars")]
    return {
        "pattern": row,
        "chart": Chart("How often it occurs", "percent", "Event", [it["last_place"] for it in trend], names, series),
    }


def _add_trends(window: Window, rows: list[Row], points: int) -> dict[str, list[Row]]:
    trends = stretches(window, {row["agent"] for row in rows}, points, _COUNTS)
    for row in rows:
        row["rates"] = [it["counts"].get(row["pattern_id"], 0) / it["run_count"] for it in trends[row["agent"]]]
    return trends
