"""The fleet on one screen."""

from datetime import datetime

from pydantic import Field

from strop.app.agents import Agent, ListAgents, OfFleet, get_fleet, list_agents
from strop.app.attention import Attention, ListAttention, list_attention
from strop.app.core import Filter, Listing, Result, Session, paged, question, together
from strop.app.experiments import Experiment, ListExperiments, list_experiments
from strop.app.recommendations import Opportunity, Ranked, list_opportunities

# Only these columns, since some of the others cost a look at the runs.
_PATTERNS = "SELECT agent, pattern_id, count, category, template, reported FROM patterns"
_RANKINGS = """
SELECT * FROM rankings WHERE agent IN {agents:Array(String)} AND context_key = ''
ORDER BY indexOf({agents:Array(String)}, agent), slot != 'default', slot, rank, runs DESC, strategy
"""


class TopPattern(Result):
    agent: str
    pattern_id: str
    count: int
    category: str
    template: str


class Status(Result):
    """Each list holds its first 50 items."""

    runs: int
    declining: int
    agents: list[Agent]
    attention: list[Attention]
    experiments: list[Experiment]
    patterns: list[TopPattern]
    opportunities: list[Opportunity]
    totals: dict[str, int] = Field(description="How long each list is in full.")
    ranking: list[Ranked] = Field(description="Behind the first opportunity, or of the first agent that has a choice.")
    cycles_completed: int
    cycles_failed: int
    last_cycle_at: datetime | None
    next_cycle_at: datetime | None
    events_behind: int = Field(description="Events that are logged, but not yet in these figures.")


@question()
def get_status(session: Session, request: OfFleet) -> Status:
    """How the agents are doing and what needs a person, with live experiments, top patterns and opportunities."""
    listing = Listing(agent=request.agent)
    seen = Filter(listing).add("count > 0")
    pages = together(
        agents=lambda: list_agents.function(session, ListAgents(agent=request.agent)),
        attention=lambda: list_attention.function(session, ListAttention(agent=request.agent)),
        experiments=lambda: list_experiments.function(session, ListExperiments(agent=request.agent, live=True)),
        patterns=lambda: paged(session, TopPattern, _PATTERNS, seen, "count DESC, agent, pattern_id"),
        opportunities=lambda: list_opportunities.function(session, listing),
        fleet=lambda: get_fleet.function(session, request),
    )
    fleet = {name: value for name, value in pages.pop("fleet") if name in Status.model_fields}
    lists = {name: page.items for name, page in pages.items()}
    return Status(
        **fleet | lists,
        totals={name: page.total for name, page in pages.items()},
        ranking=_ranking(session, lists["opportunities"], lists["agents"]),
        events_behind=session.catch_up(),
    )


def _ranking(session: Session, opportunities: list[Opportunity], agents: list[Agent]) -> list[Ranked]:
    rankings: dict[tuple[str, str], list[Ranked]] = {(it.agent, it.slot): [] for it in opportunities[:1]}
    choosing = [it.agent for it in agents if any(slot.in_use for slot in it.slots.values())]
    if names := [agent for agent, _ in rankings] or choosing:
        for row in session.rows(Ranked, _RANKINGS, agents=names):
            rankings.setdefault((row.agent, row.slot), []).append(row)
    return next((rows for rows in rankings.values() if len(rows) > 1), [])
