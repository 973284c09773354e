"""One agent: its regressions, its trends with decisions marked on them, what it serves, and what it could try."""

from typing import Any

from strop.app.agents import get_agent
from strop.app.attention import list_attention
from strop.app.core import Operation, together
from strop.app.cycles import list_cycles
from strop.app.decisions import StoredDecision, list_decisions
from strop.app.experiments import list_routes, list_strategies
from strop.app.history import Stretch, get_history
from strop.app.lessons import list_lessons
from strop.app.recommendations import list_opportunities, list_rankings
from strop.app.regressions import list_regressions
from strop.formats import Row
from strop.server.dashboard.charts import Chart, Series, Unit, over_history
from strop.server.dashboard.visit import Listing, Visit

_POINTS, _ROWS, _FLAGS = 60, 8, 9
_MEASURES: dict[str, tuple[str, Unit]] = {
    "success_rate": ("Success", "percent"),
    "mean_duration_ms": ("Duration", "duration"),
    "mean_cost_usd": ("Cost", "dollars"),
    "mean_score": ("Score", "percent"),
}
# The decisions that change what the agent does, or say that it has changed.
_FLAGGED = [
    *("experiment_started", "experiment_held", "strategy_proposed", "strategy_applied", "strategy_rolled_back"),
    *("regression_detected", "regression_recovered", "regression_accepted", "pattern_spiked"),
]


def agent(visit: Visit) -> Row:
    found = visit.ask(get_agent, agent=visit.agent or None)
    name, period = found.agent, visit.filters(get_history, "since", "until", "range")

    def part(parameter: str, operation: Operation[Any, Any], size: int = _ROWS, **fields: object) -> Listing[Any]:
        return visit.listing(operation, {"agent": name, **fields}, parameter, size)

    data = together(
        history=lambda: visit.ask(get_history, agents=[name], points=_POINTS, amounts=True, **period),
        flagged=lambda: visit.ask(list_decisions, agent=name, kinds=_FLAGGED, limit=_FLAGS, **period),
        regressions=lambda: visit.ask(list_regressions, agent=name).items if found.regressions else [],
        attention=lambda: part("attention", list_attention),
        strategies=lambda: part("strategies", list_strategies),
        routes=lambda: part("routes", list_routes, 20, serving=True),
        rankings=lambda: part("rankings", list_rankings, context_key=""),
        opportunities=lambda: part("opportunities", list_opportunities),
        lessons=lambda: part("lessons", list_lessons),
        cycles=lambda: part("cycles", list_cycles),
    )
    return data | {"agent": found, "charts": _charts(data["history"], data["flagged"].items[::-1])}


def _charts(history: list[Stretch], flagged: list[StoredDecision]) -> list[Chart]:
    charts = (
        over_history(title, unit, history, Series(title, [getattr(it, field) for it in history], shape="area"), flagged)
        for field, (title, unit) in _MEASURES.items()
    )
    return [chart for chart in charts if chart.has_values()]
