"""What ordinary, unrandomised traffic suggests. An empty context key means all contexts together."""

from typing import TypeVar

from pydantic import Field

from strop.app.core import Filter, Listing, Page, Request, Result, Role, Session, paged, question, the_agent
from strop_schemas.contexts import has_value
from strop_schemas.fields import Name, Text
from strop_schemas.run import DEFAULT_SLOT


class InContext(Result):
    agent: str
    slot: str
    context_key: str
    context_value: str
    strategy: str


Some = TypeVar("Some", bound=InContext)


class Ranked(InContext):
    rank: int | None = Field(description="Null if it has too few runs, or no task in common with the others.")
    runs: int
    success_rate: float
    adjusted_success: float | None = Field(description="Had it been given the same tasks as the others.")
    adjusted_low: float | None
    adjusted_high: float | None
    by_task: bool
    duration_ms: float | None
    cost_usd: float | None
    on_frontier: bool | None = Field(description="Whether no other is at least as successful and as cheap.")


class Lead(InContext):
    baseline: str
    gain: float
    confidence: float


class Opportunity(Lead):
    by_task: bool
    summary: str
    command: str = Field(description="Starts the experiment that would settle it.")


class ListRankings(Listing):
    slot: Name | None = None
    context_key: str | None = Field(None, max_length=256, description="Empty for the overall rankings only.")


@question()
def list_rankings(session: Session, request: ListRankings) -> Page[Ranked]:
    """Strategies by success on ordinary traffic, with their cost: overall, and for each context value."""
    where = Filter(request).equal("slot", "context_key").search("strategy", "context_value")
    order = "agent, slot != 'default', slot, context_key, context_value, rank, runs DESC, strategy"
    return paged(session, Ranked, "SELECT * FROM rankings", where, order)


@question()
def list_opportunities(session: Session, request: Listing) -> Page[Opportunity]:
    """Experiments worth running, each with the command that starts it: overall ones first, then by gain."""
    order = "context_key != '', gain DESC, agent, slot, context_key, context_value"
    return paged(session, Opportunity, "SELECT * FROM opportunities", Filter(request).search("summary"), order)


class GetRecommendation(Request):
    agent: Name | None = None
    slot: Name = DEFAULT_SLOT
    context: dict[Name, Text] = Field(default_factory=dict)


class Recommendation(Result):
    """Without a `strategy`, none is clearly ahead. Without a context key, the answer is the overall one."""

    slot: str
    strategy: str | None = None
    context_key: str | None = None
    context_value: str | None = None
    baseline: str | None = None
    gain: float | None = Field(None, description="Over the baseline, as the ranking shows it now.")
    confidence: float | None = Field(None, description="When it was chosen.")
    rankings: list[Ranked] = Field(default_factory=list)
    opportunities: list[Opportunity] = Field(default_factory=list)


@question(Role.reporter)
def get_recommendation(session: Session, request: GetRecommendation) -> Recommendation:
    """The strategy that does best on ordinary traffic in a context, with the rankings behind that."""
    named = {"agent": the_agent(session, request.agent), "slot": request.slot}

    def matching(model: type[Some], view: str, order: str) -> list[Some]:
        sql = f"SELECT * FROM {view} WHERE agent = {{agent:String}} AND slot = {{slot:String}} ORDER BY {order}"
        rows = session.rows(model, sql, **named)
        return [it for it in rows if not it.context_key or has_value(request.context, it.context_key, it.context_value)]

    best = next(iter(matching(Lead, "recommendations", "priority")), None)
    answer = (
        {name: value for name, value in best if name in Recommendation.model_fields and value != ""} if best else {}
    )
    return Recommendation(
        **answer | {"slot": request.slot},
        rankings=matching(Ranked, "rankings", "context_key, rank, runs DESC, strategy"),
        opportunities=matching(Opportunity, "opportunities", "context_key = '', gain DESC"),
    )
