"""What an operator's event refers to. Each function raises BadEvent if the event makes no sense now."""

from strop_processors.experiments import allocation
from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.state import MAX_SLOTS, Application, Candidate, ExperimentsState, Slot
from strop_processors.experiments.tables import strategies_of
from strop_schemas.errors import BadEvent
from strop_schemas.events.experiments import (
    MOST_ROUTES,
    ExperimentSet,
    ExperimentStarted,
    RollbackRequested,
    Verdict,
)


def check_start(state: ExperimentsState, event: ExperimentStarted) -> None:
    slot = state.slots.get(event.slot)
    if event.experiment in state.used_names:
        raise BadEvent(f"the name {event.experiment!r} was already used for an experiment: choose a new one")
    if slot is None:
        if len(state.slots) == MAX_SLOTS:
            raise BadEvent(f"an agent may have {MAX_SLOTS} slots")
        return
    # A retrial gives way.
    if slot.live_name and not ((live := state.live(slot)) and live.plan.retrial):
        raise BadEvent(f"slot {slot.name!r} already runs the experiment {slot.live_name!r}: stop it first")
    if not slot.applications:
        return
    # Beating anything else would not show that a challenger is better than what it would replace.
    serving = slot.serving
    if event.baseline != serving.name:
        raise BadEvent(f"the baseline must be {serving.name!r}, which is applied in slot {slot.name!r}")
    for name, config in ({serving.name: serving.config} | serving.configs).items():
        if event.configs.get(name, config) != config:
            raise BadEvent(f"{name!r} is applied with another config: give the new config a new strategy name")
    if serving.routing:
        for routing in (it.routing for it in strategies_of(event, serving).values() if it.routing):
            if any(route.strategy == serving.name for route in routing.table.routes):
                raise BadEvent(f"a route cannot lead to the table {serving.name!r}: leave those contexts out instead")
            if len(routing.table.routes) > 2 * MOST_ROUTES:
                raise BadEvent(f"with those that are applied, a table may have {2 * MOST_ROUTES} routes")


def slot_running(state: ExperimentsState, name: str) -> Slot:
    for slot in state.slots.values():
        if name in (slot.experiment, slot.live_name):
            return slot
    raise BadEvent(
        f"the experiment {name!r} {'has already ended' if name in state.used_names else 'was never started'}"
    )


def experiment_to_set(state: ExperimentsState, event: ExperimentSet) -> Experiment:
    experiment = state.live(slot_running(state, event.experiment))
    if experiment is None or experiment.name != event.experiment:
        raise BadEvent(
            f"{event.experiment!r} learns a table and sets its own shares: those of a table's trial can be set"
        )
    baseline, challengers = experiment.baseline.name, [arm.name for arm in experiment.challengers]
    if event.weights and event.weights.keys() != experiment.weights.keys():
        raise BadEvent(f"weights: give one for each of {', '.join(experiment.weights)}, and no others")
    weights = event.weights or allocation.stage_weights(baseline, challengers, event.ramp[0])
    is_sticky = experiment.plan.sticky or experiment.keys is not None
    if is_sticky and not allocation.moves_keys_one_way(baseline, experiment.weights, weights):
        raise BadEvent(
            f"sticky keys move one way only, so the challengers' shares must rise together from "
            f"{allocation.in_words(experiment.weights)}: to take a challenger back, stop the experiment"
        )
    return experiment


def candidate_for(state: ExperimentsState, event: Verdict) -> Candidate:
    proposal = state.proposals.get((event.experiment, event.strategy))
    if proposal is None:
        raise BadEvent(f"{event.strategy!r} has not been proposed by an experiment {event.experiment!r}")
    if proposal.status not in ("open", "rolled_back"):
        status = proposal.status.replace("_", " ")
        raise BadEvent(f"the proposal of {event.strategy!r} is not open: it was {status}")
    return proposal.candidate


def retrial_of(state: ExperimentsState, event: RollbackRequested) -> Experiment | None:
    """The live retrial of the application that the event names, which the guard has undone already."""
    live = (it for it in state.experiments.values() if it.plan.retrial and not it.result)
    return next((it for it in live if it.plan.retrial and it.plan.retrial.application == event.decision_id), None)


def slots_to_roll_back(state: ExperimentsState, event: RollbackRequested) -> list[Slot]:
    """Once for each application to undo, the newest first."""
    undone: list[tuple[Application, Slot]] = []
    for slot in state.slots.values():
        later = None
        for application in reversed(slot.applications):
            if application.decision_id != event.decision_id and application.cycle != event.cycle:
                later = later or application
            elif later:
                raise BadEvent(
                    f"{later.candidate.name!r} was applied later in slot {slot.name!r}: "
                    f"roll back decision {later.decision_id} first"
                )
            else:
                undone.append((application, slot))
    if not undone and not retrial_of(state, event):
        if event.cycle:
            raise BadEvent(f"no strategy that was applied in cycle {event.cycle} is still in force")
        raise BadEvent(f"decision {event.decision_id!r} applied no strategy that is still in force")
    return [slot for _, slot in sorted(undone, key=lambda it: -it[0].place)]
