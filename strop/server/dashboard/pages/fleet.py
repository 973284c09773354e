"""What needs a person, then each agent against its baseline."""

from strop.formats import Row
from strop.server.dashboard.attention import attention
from strop.server.dashboard.stretches import stretches
from strop.server.dashboard.visit import Visit, together
from strop.server.dashboard.window import window_of

ORDERS = {
    "runs": "runs DESC",
    "agent": "agent",
    "success": "recent_success_rate",
    "duration": "recent_duration_ms DESC",
    "cost": "recent_cost_usd DESC",
    "score": "improvement",
}
_SPARKLINE_POINTS = 24

# Each agent has the same weight on both sides, so that a shift of traffic to an easier agent is no improvement.
_WEIGHT = "if(recent_{0} IS NULL OR baseline_{0} IS NULL, NULL, recent_runs)"
_TOTALS = """
SELECT count() AS agents, sum(runs) AS fleet_runs, sum(baseline_runs) AS fleet_baseline_runs,
    countIf(trend = 'improving') AS improving, countIf(trend = 'declining') AS declining, {means}
FROM agents
""".format(
    means=", ".join(
        f"sum({side}_{it} * {_WEIGHT.format(it)}) / sum({_WEIGHT.format(it)}) AS fleet_{side}_{it}"
        for side in ("recent", "baseline")
        for it in ("success_rate", "duration_ms", "cost_usd")
    )
)


def fleet(visit: Visit) -> Row:
    return together(lambda: _overview(visit), lambda: _agents(visit))


def _overview(visit: Visit) -> Row:
    (row,) = visit.store.query(_TOTALS)
    return {
        "totals": {name.removeprefix("fleet_"): value for name, value in row.items()},
        "attention": attention(visit),
    }


def _agents(visit: Visit) -> Row:
    where, values = visit.where("trend", searched="agent")
    sort = visit.choice("sort", ORDERS) or "runs"
    agents = visit.listing(f"SELECT * FROM agents WHERE {where}", values, f"{ORDERS[sort]}, agent")
    window = window_of(visit)
    names = [row["agent"] for row in agents]
    return {
        "agents": agents,
        "sort": sort,
        "sparklines": stretches(window, names, _SPARKLINE_POINTS, "avg(success) AS rate"),
        "window": window,
    }
