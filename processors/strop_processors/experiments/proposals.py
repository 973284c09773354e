"""Keeps proposals and applications. They follow from the decisions alone, so recorded ones can rebuild them."""

import msgspec

from strop_processors.experiments.state import Application, Candidate, ExperimentsState, Proposal
from strop_schemas.decision import Decision
from strop_schemas.rows.experiments import ArmFigures, ProposalStatus
from strop_schemas.strategies import Strategy, slot_state_of

PROPOSALS = 256
APPLICATIONS_PER_SLOT = 32

_CLOSED_BY: dict[str, ProposalStatus] = {
    "proposal_rejected": "rejected",
    "win_withdrawn": "withdrawn",
    "strategy_dropped": "withdrawn",
}


def record(state: ExperimentsState, decision: Decision) -> list[Proposal]:
    """Returns the proposals that it changed."""
    if decision.slot is None or decision.experiment is None:
        return []
    kind, changes = decision.kind, list[tuple[Proposal | None, ProposalStatus]]()
    proposal = state.proposals.get((decision.experiment, decision.strategy or ""))
    if kind == "strategy_proposed" or (kind == "strategy_applied" and proposal is None):
        proposal = _add(state, decision)
        changes += [(proposal, "open"), (_evict(state), "superseded")]
    if kind == "strategy_applied" and proposal:
        _apply(state, proposal, decision)
        changes.append((proposal, "applied"))
        if retrial := proposal.candidate.plan.retrial:
            changes += [(it, "returned") for it in _rolled_back(state, retrial.origin, proposal.candidate.name)]
    elif kind == "strategy_rolled_back":
        state.slots[decision.slot].applications.pop()
        changes.append((proposal, "rolled_back"))
    elif kind == "strategy_confirmed":
        state.slots[decision.slot].applications[-1].watched = False
    elif kind in _CLOSED_BY and proposal and (proposal.status == "open" or kind == "proposal_rejected"):
        changes.append((proposal, _CLOSED_BY[kind]))
    changed = [_set(it, status, decision) for it, status in changes if it]
    if served := slot_state_of(decision.evidence):
        for other in open_proposals(state):
            if other.candidate.plan.slot == served.slot and other.candidate.plan.baseline != served.strategy:
                changed.append(_set(other, "superseded", decision))
    return changed


def open_proposals(state: ExperimentsState) -> list[Proposal]:
    return [proposal for proposal in state.proposals.values() if proposal.status == "open"]


def _rolled_back(state: ExperimentsState, origin: str, name: str) -> list[Proposal]:
    return [
        it
        for it in state.proposals.values()
        if it.status == "rolled_back" and it.candidate.name == name and it.candidate.plan.origin == origin
    ]


def _add(state: ExperimentsState, decision: Decision) -> Proposal:
    assert decision.experiment and decision.strategy
    experiment, key = state.experiments[decision.experiment], (decision.experiment, decision.strategy)
    serves = experiment.arm(decision.strategy).strategy
    candidate = Candidate(experiment.plan, decision.strategy, serves, decision.evidence["grounds"])
    state.proposals.pop(key, None)
    state.proposals[key] = proposal = Proposal(decision.decision_id, candidate, figures=_figures(decision))
    return proposal


def _evict(state: ExperimentsState) -> Proposal | None:
    """The oldest that is closed, if there is any. Returns it if it was open."""
    if len(state.proposals) <= PROPOSALS:
        return None
    key = min(list(state.proposals)[:-1], key=lambda key: state.proposals[key].status in ("open", "applied"))
    oldest = state.proposals.pop(key)
    return oldest if oldest.status == "open" else None


def _apply(state: ExperimentsState, proposal: Proposal, decision: Decision) -> None:
    evidence, applications = decision.evidence, state.slots[proposal.candidate.plan.slot].applications
    proposal.figures = _figures(decision) or proposal.figures
    if applications:
        applications[-1].watched = False
    previous = {name: evidence.get(f"previous_{name}") for name in ("config", "routing")}
    own = [it for it in evidence.get("guardrails", ()) if it["strategy"] == decision.strategy and it["ratio"]]
    applications.append(
        Application(
            decision.decision_id,
            decision.place,
            proposal.candidate,
            msgspec.convert(previous | {"name": evidence["previous"]}, Strategy),
            evidence["cycle"],
            evidence["automatic"],
            evidence["by"],
            evidence.get("sample", 0),
            evidence.get("waived", []) + [check["name"] for check in evidence["checks"] if not check["passed"]],
            {it["measure"]: it["ratio"] for it in own},
            saved / 1_000 if (saved := evidence.get("saved_per_1000_usd")) is not None else None,
        )
    )
    del applications[:-APPLICATIONS_PER_SLOT]


def _figures(decision: Decision) -> ArmFigures | None:
    arms = decision.evidence.get("arms", ())
    return next((msgspec.convert(arm, ArmFigures) for arm in arms if arm["strategy"] == decision.strategy), None)


def _set(proposal: Proposal, status: ProposalStatus, decision: Decision) -> Proposal:
    proposal.status, proposal.summary, proposal.decision_id = status, decision.summary, decision.decision_id
    proposal.rollback_cause = decision.evidence["cause"] if status == "rolled_back" else None
    return proposal
