"""What needs a person, then each agent, the declining first."""

from strop.app.agents import get_fleet, list_agents
from strop.app.attention import list_attention
from strop.app.core import together
from strop.app.history import Stretch, get_history
from strop.formats import Row
from strop.server.dashboard.visit import Visit

# Each puts the worst first.
ORDERS = {
    "agent": "agent",
    "success": "recent_success_rate",
    "duration": "-recent_duration_ms",
    "cost": "-recent_cost_usd",
    "runs": "-runs",
}
ATTENTION_ROWS = 6
_SPARKLINE_POINTS = 24


def fleet(visit: Visit) -> Row:
    agents = visit.listing(list_agents, visit.filters(list_agents, "q", "trend") | visit.sort(ORDERS))
    return {"agents": agents, "orders": ORDERS} | together(
        totals=lambda: visit.ask(get_fleet),
        attention=lambda: visit.listing(list_attention, {}, "attention", ATTENTION_ROWS),
        sparklines=lambda: _sparklines(visit, [it.agent for it in agents]),
    )


def _sparklines(visit: Visit, agents: list[str]) -> dict[str, list[Stretch]]:
    found: dict[str, list[Stretch]] = {agent: [] for agent in agents}
    period = visit.filters(get_history, "range")
    for stretch in visit.ask(get_history, agents=agents, points=_SPARKLINE_POINTS, **period):
        found[stretch.agent].append(stretch)
    return found
