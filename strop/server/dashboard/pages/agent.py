"""One agent: its trends with decisions marked on them, what it serves, and what it could try."""

from strop.formats import Row
from strop.server.dashboard.attention import attention
from strop.server.dashboard.charts import Chart, Marker, Series, Unit
from strop.server.dashboard.stretches import stretches
from strop.server.dashboard.tones import tone_of
from strop.server.dashboard.visit import Visit, first_of, together
from strop.server.dashboard.window import window_of

_POINTS = 60
_ROWS = 8
_MEASURES: dict[str, tuple[str, Unit]] = {
    "success_rate": ("Success", "percent"),
    "duration_ms": ("Duration", "duration"),
    "cost_usd": ("Cost", "dollars"),
}
_MEANS = """
    avg(success) AS mean_success_rate, avg(duration_ms) AS mean_duration_ms, avg(cost_usd) AS mean_cost_usd,
    max(time) AS last_time
"""
_MINE = "agent = {agent:String}"
# The decisions that change what the agent does, or say that it has changed.
_MARKED = f"""
SELECT decision_id, kind, summary, place, time FROM decisions
WHERE {_MINE} AND place >= {{first:UInt64}} AND kind IN (
    'experiment_started', 'experiment_held', 'strategy_proposed', 'strategy_applied', 'strategy_rolled_back',
    'drift_detected', 'pattern_spiked'
)
ORDER BY seq DESC LIMIT 9
"""
_LISTS = {
    "cycles": ("SELECT * EXCEPT opportunities FROM cycles", "cycle DESC"),
    "opportunities": ("SELECT * FROM opportunities", "context_key != '', gain DESC, slot, context_key, context_value"),
    "lessons": (
        "SELECT * FROM (SELECT * EXCEPT (checks, run_ids, origin) FROM lessons WHERE status != 'candidate')",
        "indexOf(['canary', 'active', 'proposed'], status) DESC, trust DESC, lesson_id",
    ),
    "strategies": ("SELECT * FROM strategies", "slot != 'default', slot"),
    "rankings": ("SELECT * FROM (SELECT * FROM rankings WHERE context_key = '')", "slot, rank, runs DESC, strategy"),
}


def agent(visit: Visit) -> Row:
    return together(lambda: _trends(visit), lambda: _lists(visit), lambda: {"attention": attention(visit)})


def _lists(visit: Visit) -> Row:
    return {
        part: visit.listing(f"{sql} WHERE {_MINE}", {"agent": visit.agent}, order, part, _ROWS)
        for part, (sql, order) in _LISTS.items()
    }


def _trends(visit: Visit) -> Row:
    name = visit.agent
    row = first_of(visit.store.query(f"SELECT * FROM agents WHERE {_MINE}", agent=name), f"No agent is named “{name}”.")
    window = window_of(visit, name)
    trend = stretches(window, [name], _POINTS, _MEANS)[name]
    first = trend[0]["last_place"] - trend[0]["run_count"] if trend and window.has_older else 0
    marked = visit.store.query(_MARKED, agent=name, first=max(0, first))[::-1]
    return {"agent": row, "charts": _charts(row, trend, marked), "marked": marked, "window": window}


def _charts(agent: Row, trend: list[Row], marked: list[Row]) -> list[Chart]:
    marks = [Marker(row["place"], str(at), tone_of(row["kind"])) for at, row in enumerate(marked, 1)]
    places = [row["last_place"] for row in trend]
    names = [f"{row['run_count']:,} runs, to {row['last_time'][:16].replace('T', ' ')}" for row in trend]
    charts = (
        Chart(
            title,
            unit,
            "Event",
            places,
            names,
            [Series(title, [it[f"mean_{column}"] for it in trend], shape="area")],
            marks,
        ).rule("Baseline", agent[f"baseline_{column}"])
        for column, (title, unit) in _MEASURES.items()
    )
    return [chart for chart in charts if chart.has_values()]
