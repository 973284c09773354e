"""What an operator's event refers to, or why it makes no sense."""

from collections.abc import Mapping

from strop_processors.experiments.slots import Slot
from strop_processors.gate.docket import Application, Docket, Proposal
from strop_schemas.errors import BadEvent
from strop_schemas.events.experiments import ExperimentStarted, ProposalApproved, RollbackRequested, Verdict


def check_baseline(event: ExperimentStarted, docket: Docket, slots: Mapping[str, Slot]) -> None:
    """Beating anything else would not show that a challenger is better than what it would replace."""
    if docket.current(event.slot) is None:
        return
    slot = slots[event.slot]
    if event.baseline != slot.strategy:
        raise BadEvent(f"the baseline must be {slot.strategy!r}, which is applied in slot {slot.name!r}")
    if event.configs.get(slot.strategy, slot.config) != slot.config:
        raise BadEvent(f"{slot.strategy!r} is applied with another config: give the new config a new strategy name")


def proposal_for(event: Verdict, docket: Docket) -> Proposal:
    proposal = docket.proposals.get((event.experiment, event.strategy))
    if proposal is None:
        raise BadEvent(f"{event.strategy!r} has not been proposed by an experiment {event.experiment!r}")
    if proposal.status != "open" and not (proposal.status == "rolled_back" and isinstance(event, ProposalApproved)):
        status = proposal.status.replace("_", " ")
        raise BadEvent(f"the proposal of {event.strategy!r} is not open: it was {status}")
    return proposal


def applications_to_undo(event: RollbackRequested, docket: Docket) -> list[Application]:
    """Newest first."""
    undone = []
    for slot, applications in docket.applications.items():
        later = None
        for application in reversed(applications):
            if application.decision_id != event.decision_id and application.cycle != event.cycle:
                later = later or application
            elif later:
                raise BadEvent(
                    f"{later.proposal.strategy!r} was applied later in slot {slot!r}: "
                    f"roll back decision {later.decision_id} first"
                )
            else:
                undone.append(application)
    if not undone:
        if event.cycle:
            raise BadEvent(f"no strategy that was applied in cycle {event.cycle} is still in force")
        raise BadEvent(f"decision {event.decision_id!r} applied no strategy that is still in force")
    return sorted(undone, key=lambda application: -application.seq)
