"""How each agent is doing. It comes from the learners' rows, so its cost does not grow with the runs."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from strop.app.core import Filter, Listing, Page, Request, Result, Session, paged, question, the_agent
from strop.app.regressions import Regression
from strop.formats import Row
from strop_schemas.fields import Name

Trend = Literal["improving", "stable", "declining"]

_AGENTS = """
SELECT * FROM agents
LEFT ANY JOIN (SELECT agent, max(severity) AS severity FROM report_regression GROUP BY agent) AS worst USING agent
"""
_SLOTS = """
SELECT agent, slot, strategy, experiment, [] AS in_use FROM strategies WHERE {whose}
UNION ALL
SELECT agent, slot, NULL, NULL, in_use FROM strategies_in_use WHERE {whose}
"""
# Each agent has the same weight on both sides, so that a shift of traffic to an easier agent is no improvement.
_WEIGHT = "if(recent_{0} IS NULL OR baseline_{0} IS NULL, NULL, recent_runs)"
_FLEET = """
SELECT count() AS agents, sum(runs) AS fleet_runs, sum(recent_runs) AS fleet_recent_runs,
    countIf(trend = 'improving') AS improving, countIf(trend = 'declining') AS declining,
    sum(cycles_completed) AS cycles_completed, sum(cycles_failed) AS cycles_failed,
    max(last_cycle_at) AS last_cycle_at, min(next_cycle_at) AS next_cycle_at, {means}
FROM agents WHERE {{agent:String}} IN ('', agent)
""".format(
    means=", ".join(
        f"sum({side}_{it} * {_WEIGHT.format(it)}) / sum({_WEIGHT.format(it)}) AS fleet_{side}_{it}"
        for side in ("recent", "baseline")
        for it in ("success_rate", "duration_ms", "cost_usd")
    )
)
_NAMES_A_QUERY = 200


class Measures(Result):
    """Of some runs, and of the agent's baseline. Duration and cost are means over the runs that have one."""

    runs: int
    success_rate: float | None
    error_rate: float | None
    duration_ms: float | None
    cost_usd: float | None
    score: float | None = Field(description="Success, weighed with speed and cost as the policy says.")
    baseline_runs: int = Field(description="All the runs, until a tick fixes the baseline.")
    baseline_success_rate: float | None
    baseline_error_rate: float | None
    baseline_duration_ms: float | None
    baseline_cost_usd: float | None
    baseline_score: float | None


class Slot(Result):
    strategy: str | None = Field(None, description="The one that a decision has put in force.")
    experiment: str | None = None
    in_use: list[str] = Field([], description="The strategies of the latest ordinary runs, the most used first.")


class Agent(Measures):
    agent: str
    trend: Trend | None = Field(description="The only tested verdict here. Null while there are too few runs.")
    regressions: list[Regression] = Field([], description="The open ones, the worst first.")
    severity: float = Field(description="Of its worst regression, or 0.")
    task_mix_effect: float = Field(description="How much the latest tasks alone move its success rate, if clearly.")
    recent_runs: int = Field(description="How many runs the `recent_` measures cover.")
    recent_success_rate: float | None
    recent_error_rate: float | None
    recent_duration_ms: float | None
    recent_cost_usd: float | None
    recent_score: float | None
    improvement: float | None = Field(description="Of the recent score over the baseline's. It is not tested.")
    slots: dict[str, Slot] = Field(default_factory=dict)
    cycles_completed: int
    cycles_failed: int
    cycle_is_failing: bool
    last_cycle_at: datetime | None
    next_cycle_at: datetime | None


class ListAgents(Listing):
    trend: Trend | None = None


@question()
def list_agents(session: Session, request: ListAgents) -> Page[Agent]:
    """Agents with their success, duration, cost and strategies: the declining first, worst first, then the busiest."""
    where = Filter(request).equal("trend").search("agent")
    page = paged(session, Agent, _AGENTS, where, "trend = 'declining' DESC NULLS LAST, severity DESC, runs DESC, agent")
    agents = {it.agent: it for it in page.items}
    if declining := [name for name, it in agents.items() if it.trend == "declining"]:
        for row in _rows_of(session, "SELECT * FROM regressions WHERE {whose} ORDER BY severity DESC", declining):
            agents[row["agent"]].regressions.append(Regression.model_validate(row))
    for row in sorted(_rows_of(session, _SLOTS, list(agents)), key=lambda row: row["slot"]):
        slots = agents[row["agent"]].slots
        known = {name: row[name] for name in Slot.model_fields if row[name]}
        slots[row["slot"]] = slots.get(row["slot"], Slot()).model_copy(update=known)
    return page


def _rows_of(session: Session, sql: str, agents: list[str]) -> list[Row]:
    if len(agents) <= _NAMES_A_QUERY:
        return session.query(sql.format(whose="agent IN {agents:Array(String)}"), agents=agents) if agents else []
    wanted = set(agents)
    return [row for row in session.query(sql.format(whose="true")) if row["agent"] in wanted]


class OfAgent(Request):
    agent: Name | None = Field(None, description="Needless if there is only one.")


@question()
def get_agent(session: Session, request: OfAgent) -> Agent:
    """One agent's measures, trend, open regressions and strategies."""
    return list_agents.function(session, ListAgents(agent=the_agent(session, request.agent))).items[0]


class OfFleet(Request):
    agent: Name | None = Field(None, description="Only this agent.")


class Fleet(Result):
    """Each mean weighs the agents by their recent runs, on both sides."""

    agents: int
    improving: int
    declining: int
    runs: int
    recent_runs: int
    recent_success_rate: float | None
    recent_duration_ms: float | None
    recent_cost_usd: float | None
    baseline_success_rate: float | None
    baseline_duration_ms: float | None
    baseline_cost_usd: float | None
    cycles_completed: int
    cycles_failed: int
    last_cycle_at: datetime | None
    next_cycle_at: datetime | None


@question()
def get_fleet(session: Session, request: OfFleet) -> Fleet:
    """Totals over all agents."""
    (row,) = session.query(_FLEET, agent=request.agent or "")
    return Fleet.model_validate({name.removeprefix("fleet_"): value for name, value in row.items()})
