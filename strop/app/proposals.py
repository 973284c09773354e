"""Strategies that wait for an approval, and undoing those that were applied."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_core import from_json

from strop.app.core import (
    Action,
    Filter,
    Listing,
    Outcome,
    Page,
    Result,
    Session,
    action,
    paged,
    question,
    the_agent,
    the_only,
)
from strop.formats import quoted
from strop_schemas.errors import Refused
from strop_schemas.fields import Name
from strop_schemas.rows.experiments import Grounds, ProposalStatus, RollbackCause

_SHORTEST_ID = 4
# An experiment's open proposals stand together, the best first by its goal.
_BEST_FIRST = """
    status != 'open', agent, if(status = 'open', slot, ''),
    if(status = 'open', multiIf(goal = 'cost', cost_ratio, goal = 'speed', duration_ratio, -gain), 0), seq DESC
"""


def _parsed(text: Any) -> Any:
    return from_json(text) if isinstance(text, str) else text


class Check(Result):
    name: str
    meaning: str
    value: bool | int | float
    relation: str
    threshold: bool | int | float
    passed: bool


Checks = Annotated[list[Check], BeforeValidator(_parsed)]


class Proposal(Result):
    """A row of the `proposals` view."""

    agent: str
    proposal_id: str
    seq: int
    status: ProposalStatus
    slot: str
    experiment: str
    strategy: str
    baseline: str
    config: Annotated[dict[str, Any], BeforeValidator(_parsed)]
    grounds: Grounds
    confidence: float | None
    gain: float | None
    gain_low: float | None
    gain_high: float | None
    cost_ratio: float | None
    duration_ratio: float | None
    blockers: list[str] = Field(description="While it is open: why it was not applied automatically.")
    checks: Checks
    summary: str = Field(description="Of the decision that set its status.")
    decision_id: str = Field(description="That decision. For an applied one, it is what a rollback names.")
    rollback_cause: RollbackCause | None
    saved_per_1000_usd: float | None
    saved_usd: float | None
    proposed_at: datetime | None


class ListProposals(Listing):
    everything: bool = Field(False, description="Also those that were applied or closed.")
    status: ProposalStatus | None = None
    experiment: Name | None = Field(None, description="With the trials of the tables that it learned.")


@question()
def list_proposals(session: Session, request: ListProposals) -> Page[Proposal]:
    """The strategies that wait for an approval, each with what blocks it. In a slot, the best comes first."""
    where = Filter(request).equal("status").search("experiment", "strategy", "baseline", "proposal_id")
    if not request.everything and not request.status:
        where.add("status = 'open'")
    if request.experiment:
        where.add("experiment = {name:String} OR parent = {name:String}", name=request.experiment)
    return paged(session, Proposal, "SELECT * FROM proposals", where, _BEST_FIRST)


class Verdict(Action):
    proposal: Name = Field(description="Its id, 4 or more of the id's first characters, or its experiment's name.")
    agent: Name | None = None


@action()
def approve_proposal(session: Session, request: Verdict) -> Outcome:
    """Apply a proposed strategy, or one that was rolled back, whatever blocks it."""
    return _answer(session, request, "proposal_approved")


@action()
def reject_proposal(session: Session, request: Verdict) -> Outcome:
    """Close a proposal, and take its strategy out of the experiment. For one that was rolled back, end its retrial."""
    return _answer(session, request, "proposal_rejected")


class RollBack(Action):
    decision_id: Name | None = Field(None, description="Of a `strategy_applied` decision, or its start.")
    cycle: int | None = Field(None, ge=1, description="Or else a cycle, to undo all of its applications.")
    agent: Name | None = None

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.decision_id is None) == (self.cycle is None):
            raise ValueError("name either a decision or a --cycle: strop proposals --all shows what was applied")
        return self


@action()
def roll_back_strategy(session: Session, request: RollBack) -> Outcome:
    """Undo an application, or all of a cycle's. It is final: Strop does not try the strategy again by itself."""
    agent, decision_id = request.agent, None
    if request.decision_id:
        agent, decision_id = _find_application(session, request.decision_id, agent)
    event = {"type": "rollback_requested", "decision_id": decision_id, "cycle": request.cycle}
    return session.submit(request, event | {"agent": the_agent(session, agent)})


def _answer(session: Session, request: Verdict, event_type: str) -> Outcome:
    proposal = _find(session, request.proposal, request.agent)
    if proposal.status not in ("open", "rolled_back"):
        raise Refused(f"the proposal of {quoted(proposal.strategy)} is not open: {proposal.summary}")
    which = proposal.model_dump(include={"agent", "experiment", "strategy"})
    return session.submit(request, {"type": event_type} | which)


def _find(session: Session, reference: str, agent: str | None) -> Proposal:
    """By its experiment's name, or else by the start of its id. Among several, the open ones count."""
    is_named = "(experiment = {name:String} OR ifNull(parent, '') = {name:String})"
    has_id = f"startsWith(proposal_id, {{name:String}}) AND length({{name:String}}) >= {_SHORTEST_ID}"
    sql = f"SELECT *, {is_named} AS is_named FROM proposals WHERE {{agent:String}} IN ('', agent)"
    rows = session.query(f"{sql} AND (is_named OR {has_id}) ORDER BY agent, seq", agent=agent or "", name=reference)
    found = [Proposal.model_validate(row) for row in [row for row in rows if row["is_named"]] or rows]
    # A win that was withdrawn and then regained has two proposals, and the later one stands.
    found = list({(it.agent, it.experiment, it.strategy): it for it in found}.values())
    answerable = ([it for it in found if it.status == status] for status in ("open", "rolled_back"))
    return the_only(
        next(filter(None, answerable), found),
        f"no proposal has the id or the experiment {quoted(reference)}: see strop proposals --all",
        "give the proposal's id",
        lambda it: f"{it.proposal_id} ({it.strategy} for {it.agent})",
    )


def _find_application(session: Session, start: str, agent: str | None) -> tuple[str, str]:
    """Its agent and its whole id."""
    sql = (
        "SELECT agent, decision_id, kind FROM decisions WHERE {agent:String} IN ('', agent) "
        f"AND startsWith(decision_id, {{id:String}}) AND length({{id:String}}) >= {_SHORTEST_ID} ORDER BY 2 LIMIT 6"
    )
    missing = f"no decision has the id {quoted(start)}: see strop proposals --all"
    found = the_only(
        session.query(sql, agent=agent or "", id=start), missing, "give more of the id", lambda it: it["decision_id"]
    )
    if found["kind"] != "strategy_applied":
        raise Refused(f"{found['decision_id']} is {found['kind']}: only strategy_applied can be rolled back")
    return found["agent"], found["decision_id"]
