"""The rows of the `proposals` and `strategies` views."""

from typing import Any

from msgspec.structs import asdict

from strop_processors.experiments.checks import blockers, checklist
from strop_processors.experiments.slots import Slot
from strop_processors.gate.actions import Actions
from strop_processors.gate.docket import Proposal
from strop_processors.gate.guard import ALARM


def proposal_row(proposal: Proposal, actions: Actions) -> dict[str, Any]:
    if proposal.status != "open":
        return asdict(proposal) | {"checks": []}
    checks, obstacle = actions.checks(proposal), actions.obstacle(proposal)
    return asdict(proposal) | {"blockers": [obstacle] if obstacle else blockers(checks), "checks": checklist(checks)}


def strategy_row(slot: Slot, actions: Actions) -> dict[str, Any]:
    row: dict[str, Any] = {
        "slot": slot.name,
        "strategy": slot.strategy,
        "config": slot.config,
        "experiment": slot.experiment and slot.experiment.name,
        "weights": slot.experiment.weights if slot.experiment else {slot.strategy: 1.0},
    }
    if application := actions.docket.current(slot.name):
        row |= {
            "applied_by": application.decision_id,
            "automatic": application.automatic,
            "cycle": application.cycle,
            "previous": application.previous,
        }
    if watch := actions.watches.get(slot.name):
        alarm = max(guard.statistic for guard in (watch.successes, watch.scores) if guard) / ALARM
        row |= {"guard_runs": watch.successes.runs, "guard_level": alarm}
    return row
