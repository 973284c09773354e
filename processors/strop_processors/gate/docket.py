"""Proposals and applications: a pure function of the decisions, so it can be rebuilt from the recorded ones."""

from typing import Literal

from msgspec import Struct

from strop_schemas.decision import Decision
from strop_schemas.strategies import Config, slot_state_of

PROPOSALS = 256
APPLICATIONS_PER_SLOT = 32

ProposalStatus = Literal["open", "applied", "rolled_back", "rejected", "withdrawn", "superseded"]

_CLOSED_BY: dict[str, ProposalStatus] = {
    "proposal_rejected": "rejected",
    "win_withdrawn": "withdrawn",
    "strategy_dropped": "withdrawn",
}


class Proposal(Struct):
    """A strategy that an experiment recommends. One that is applied at once has a proposal too."""

    proposal_id: str
    seq: int
    slot: str
    experiment: str
    strategy: str
    baseline: str
    config: Config
    grounds: Literal["win", "tie"]
    confidence: float | None = None
    status: ProposalStatus = "open"
    summary: str = ""
    decision_id: str = ""

    @property
    def subject(self) -> str:
        return f"{self.experiment}/{self.strategy}"


class Application(Struct):
    decision_id: str
    seq: int
    proposal: Proposal
    previous: str
    previous_config: Config
    cycle: int
    automatic: bool
    watched: bool = True


class Docket:
    def __init__(self) -> None:
        self.proposals: dict[tuple[str, str], Proposal] = {}
        self.open: list[Proposal] = []
        # For each slot, those that have not been undone, oldest first.
        self.applications: dict[str, list[Application]] = {}
        self.changed: dict[str, Proposal] = {}

    def current(self, slot: str) -> Application | None:
        applications = self.applications.get(slot)
        return applications[-1] if applications else None

    def record(self, decision: Decision) -> None:
        if decision.slot is None or decision.experiment is None:
            return
        proposal = self.proposals.get((decision.experiment, decision.strategy or ""))
        if decision.kind == "strategy_proposed":
            self._set(self._add(decision), "open", decision)
        elif decision.kind == "strategy_applied":
            self._apply(proposal or self._add(decision), decision)
        elif decision.kind == "strategy_rolled_back":
            self._set(self.applications[decision.slot].pop().proposal, "rolled_back", decision)
        elif decision.kind == "strategy_confirmed":
            self.applications[decision.slot][-1].watched = False
        elif decision.kind in _CLOSED_BY and proposal and proposal.status == "open":
            self._set(proposal, _CLOSED_BY[decision.kind], decision)
        if self.open and (state := slot_state_of(decision.evidence)):
            for stale in [it for it in self.open if it.slot == state.slot and it.baseline != state.strategy]:
                self._set(stale, "superseded", decision)

    def _add(self, decision: Decision) -> Proposal:
        assert decision.slot and decision.experiment and decision.strategy
        evidence = decision.evidence
        self.proposals[decision.experiment, decision.strategy] = proposal = Proposal(
            decision.decision_id,
            decision.seq,
            decision.slot,
            decision.experiment,
            decision.strategy,
            evidence["baseline"],
            evidence["config"],
            evidence["grounds"],
            decision.confidence,
        )
        if len(self.proposals) > PROPOSALS:
            # One that is closed if there is any, and else the oldest.
            key = min(
                self.proposals, key=lambda key: self.proposals[key].status == "open" or self.proposals[key] is proposal
            )
            if (oldest := self.proposals.pop(key)).status == "open":
                self._set(oldest, "superseded", decision)
        return proposal

    def _apply(self, proposal: Proposal, decision: Decision) -> None:
        evidence = decision.evidence
        applications = self.applications.setdefault(proposal.slot, [])
        if applications:
            applications[-1].watched = False
        applications.append(
            Application(
                decision.decision_id,
                decision.seq,
                proposal,
                evidence["previous"],
                evidence["previous_config"],
                evidence["cycle"],
                evidence["automatic"],
            )
        )
        del applications[:-APPLICATIONS_PER_SLOT]
        proposal.confidence = decision.confidence
        self._set(proposal, "applied", decision)

    def _set(self, proposal: Proposal, status: ProposalStatus, decision: Decision) -> None:
        proposal.status, proposal.summary, proposal.decision_id = status, decision.summary, decision.decision_id
        self.open = [it for it in self.open if it is not proposal] + ([proposal] if status == "open" else [])
        self.changed[proposal.proposal_id] = proposal
