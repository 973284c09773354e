"""Experiments and their figures."""

from datetime import datetime
from functools import partial
from typing import Annotated

from pydantic import BeforeValidator, Field, JsonValue
from pydantic_core import from_json

from strop.app.core import Filter, Listing, Page, Request, Result, Session, paged, question, the_only, together
from strop.app.proposals import Checks, ListProposals, Proposal, list_proposals
from strop.formats import counted, quoted
from strop_schemas.fields import Name
from strop_schemas.rows import experiments as rows

Json = Annotated[JsonValue, BeforeValidator(lambda it: from_json(it or "null") if isinstance(it, str) else it)]

_ONE = "agent = {agent:String} AND experiment = {experiment:String}"
_LIVE_FIRST = "indexOf(['held', 'won', 'running', 'ended'], status), agent, started_place DESC, experiment"


class Experiment(Result):
    """A row of the `experiments` view."""

    agent: str
    experiment: str
    slot: str
    status: rows.Status
    result: rows.Result | None
    summary: str = Field(description="Why it ended.")
    baseline: str
    strategies: list[str]
    serving: str = Field(description="What its slot serves now, outside any draw.")
    applied: str | None = Field(description="The challenger that was applied.")
    rolled_back: bool = Field(description="Whether that has been undone since.")
    leader: str | None = Field(description="The challenger that was applied, or else the best.")
    confidence: float | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    cost_ratio: float | None
    checks: Checks
    blockers: list[str]
    hold: rows.HoldCause | None
    goal: str
    outcome: str
    score_name: str | None
    allocation: str
    sticky: bool
    confined_to: str | None
    per: list[str] = Field(description="The context keys for which it learns a table.")
    parent: str | None = Field(description="For the trial of a learned table, the experiment that learned it.")
    retrial_of: str | None = Field(description="For a retrial after a rollback, the experiment that first won.")
    ramp: list[float]
    stage: int | None
    stage_needs: list[str] = Field(description="What the next stage of its ramp waits for.")
    runs: int
    sample: int
    settling: int
    unscored: int
    runs_needed: int | None
    started_place: int
    ended_place: int | None
    started_at: datetime | None
    ended_at: datetime | None


class Point(Result):
    """One strategy's figures. The intervals hold however often they are looked at."""

    strategy: str
    status: rows.ArmStatus
    weight: float
    runs: int
    success_rate: float | None
    success_low: float
    success_high: float
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    confidence: float | None
    cost_ratio: float | None


class Arm(Point):
    serving: bool
    runs_needed: int | None
    duration_ms: float | None
    cost_usd: float | None
    tokens: float | None
    duration_ratio: float | None
    config: Json


class HistoryPoint(Point):
    experiment_runs: int
    timestamp: datetime | None


class Guardrail(Result):
    strategy: str
    measure: str
    bound: str
    value: float | None
    baseline_value: float | None
    ratio: float | None
    verdict: str


class Route(Result):
    """A row of the `routes` view: one route of a table, with the figures of the table's trial."""

    agent: str
    slot: str
    experiment: str
    table_name: str
    serving: bool
    route: int
    context: str
    strategy: str
    share: float | None
    runs: int
    success_rate: float | None
    cost_usd: float | None
    baseline: str
    baseline_runs: int
    baseline_success_rate: float | None
    baseline_cost_usd: float | None
    saved_per_1000_usd: float | None
    saved_usd: float | None


class PatternEffect(Result):
    strategy: str
    pattern_id: str
    template: str
    effect: str
    confidence: float
    rate: float | None
    baseline_rate: float | None


class SlotStrategy(Result):
    """A row of the `strategies` view."""

    agent: str
    slot: str
    strategy: str
    config: Json
    routing: Json = Field(description="If the strategy is a table: the table, and the configs of what it names.")
    experiment: str | None
    weights: dict[str, float]
    previous: str | None
    applied_by: str | None = Field(description="The decision that applied it, by which to roll it back.")
    applied_at: datetime | None
    automatic: bool | None
    guard_runs: int | None
    guard_level: float | None = Field(description="The guard rolls back at 1.")
    saved_usd: float | None = Field(description="Estimated, by all the applications in force.")
    saved_per_1000_usd: float | None


class ExperimentDetail(Experiment):
    arms: list[Arm]
    guardrails: list[Guardrail]
    proposals: list[Proposal]
    patterns: list[PatternEffect] = Field(description="The failures that a challenger removes or brings.")
    trials: list[Experiment] = Field(description="Of the tables that it learned, or its retrials; oldest first.")
    routes: list[Route] = Field(description="Of its tables, or of the learned ones that serve or are on trial.")
    slot_state: SlotStrategy


class ListExperiments(Listing):
    status: rows.Status | None = None
    live: bool = Field(False, description="Leave out those that have ended.")
    slot: Name | None = None


@question()
def list_experiments(session: Session, request: ListExperiments) -> Page[Experiment]:
    """Experiments: the held and the won first, then the running, then the newest that ended."""
    where = Filter(request).equal("status", "slot").search("experiment", "baseline", "leader")
    if request.live:
        where.add("status != 'ended'")
    return paged(session, Experiment, "SELECT * FROM experiments", where, _LIVE_FIRST)


class Named(Request):
    experiment: Name
    agent: Name | None = Field(None, description="Needed if several agents have an experiment of this name.")


class GetExperiment(Named):
    patterns: bool = Field(True, description="False leaves `patterns` empty, which spares reading its runs.")


@question()
def get_experiment(session: Session, request: GetExperiment) -> ExperimentDetail:
    """One experiment: each strategy's figures, what blocks a decision, its guardrails, proposals and tables."""
    found = find_experiment(session, request)
    which = {"agent": found.agent, "experiment": found.experiment}

    def part(view: str, rest: str = "") -> str:
        return f"SELECT * EXCEPT (agent, experiment) FROM {view} WHERE {_ONE} {rest}"

    related = "agent = {agent:String} AND {experiment:String} IN (parent, retrial_of)"
    in_order = "ORDER BY indexOf({strategies:Array(String)}, strategy)"
    effects = part("pattern_effects", "AND effect != 'unclear' ORDER BY strategy, confidence DESC, pattern_id")
    ask = partial(session.rows, strategies=found.strategies, **which)
    parts = together(
        patterns=lambda: ask(PatternEffect, effects) if request.patterns and not found.per else [],
        trials=lambda: ask(Experiment, f"SELECT * FROM experiments WHERE {related} ORDER BY started_place"),
        arms=lambda: ask(Arm, part("experiment_arms", in_order)),
        guardrails=lambda: ask(Guardrail, part("experiment_guardrails", in_order)),
        proposals=lambda: list_proposals.function(session, ListProposals(everything=True, limit=1_000, **which)).items,
        slots=lambda: list_strategies.function(session, ListStrategies(agent=found.agent, slot=found.slot)).items,
    )
    is_learned = "parent = {experiment:String} AND (serving OR experiment = {last:String})"
    tables = f"agent = {{agent:String}} AND (experiment = {{experiment:String}} OR {is_learned})"
    last = trials[-1].experiment if (trials := parts["trials"]) and not trials[-1].result else ""
    routes = session.rows(Route, f"SELECT * FROM routes WHERE {tables} ORDER BY table_name, route", last=last, **which)
    if found.outcome == "score":
        _mention_unjoined_scores(session, found.agent)
    return ExperimentDetail(slot_state=parts.pop("slots")[0], routes=routes, **dict(found), **parts)


@question()
def get_experiment_history(session: Session, request: Named) -> list[HistoryPoint]:
    """Each strategy's figures as the experiment grew, oldest first."""
    sql = f"SELECT * EXCEPT (agent, experiment) FROM experiment_history WHERE {_ONE} ORDER BY experiment_runs, strategy"
    ask = partial(session.rows, HistoryPoint, sql, experiment=request.experiment)
    return (request.agent and ask(agent=request.agent)) or ask(agent=find_experiment(session, request).agent)


class ListStrategies(Listing):
    slot: Name | None = None


@question()
def list_strategies(session: Session, request: ListStrategies) -> Page[SlotStrategy]:
    """What each slot serves, how its guard stands, and the money that its applications have saved."""
    where = Filter(request).equal("slot").search("slot", "strategy")
    return paged(session, SlotStrategy, "SELECT * FROM strategies", where, "agent, slot")


class ListRoutes(Listing):
    slot: Name | None = None
    experiment: Name | None = None
    serving: bool | None = Field(None, description="Only the tables that serve now, or only the others.")


@question()
def list_routes(session: Session, request: ListRoutes) -> Page[Route]:
    """The routes of routing tables, each with its share of traffic, its evidence and the money that it saves."""
    where = Filter(request).equal("slot", "experiment", "serving").search("context", "strategy")
    return paged(
        session, Route, "SELECT * FROM routes", where, "agent, slot, serving DESC, experiment, table_name, route"
    )


def find_experiment(session: Session, request: Named) -> Experiment:
    of_agent = "{agent:String} IN ('', agent) AND experiment = {name:String}"
    sql = f"SELECT * FROM experiments WHERE {of_agent} ORDER BY agent LIMIT 6"
    found = session.rows(Experiment, sql, agent=request.agent or "", name=request.experiment)
    missing = f"no experiment is named {quoted(request.experiment)}"
    return the_only(found, missing, "name the agent with --agent", lambda it: it.agent)


def _mention_unjoined_scores(session: Session, agent: str) -> None:
    sql = "SELECT waiting_scores + dropped_scores AS scores, run_ids FROM report_unjoined WHERE agent = {agent:String}"
    for row in session.query(f"{sql} AND scores > 0", agent=agent):
        examples = ", ".join(map(quoted, row["run_ids"][:3]))
        session.notify(f"{counted(row['scores'], 'score')} of this agent found no run, such as {examples}")
