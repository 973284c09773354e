"""After a change of rules, makes experiments and slots match the decisions that were recorded."""

from collections.abc import Sequence

import msgspec

from strop_processors.experiments.arbiter import Arbiter
from strop_processors.experiments.arm import ArmStatus
from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.holds import Hold
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.slots import Slot
from strop_schemas.decision import Decision
from strop_schemas.strategies import SlotState, slot_state_of

_ARM_STATUS: dict[str, ArmStatus] = {"experiment_won": "won", "win_withdrawn": "testing", "strategy_dropped": "dropped"}


def adopt_experiments(decisions: Sequence[Decision], arbiter: Arbiter, experiments: dict[str, Experiment]) -> None:
    """The evidence that the new rules gathered is kept. What it led to is replaced by what was decided."""
    refolded, states = dict(experiments), dict[str, SlotState]()
    experiments.clear()
    for decision in decisions:
        if state := slot_state_of(decision.evidence):
            states[state.slot] = state
        if decision.kind == "experiment_started" and state and state.experiment:
            plan = msgspec.convert(decision.evidence["plan"], Plan)
            experiment = refolded.get(plan.name) or Experiment(plan, state.experiment.configs, arbiter.agent.policy)
            experiments[plan.name] = _reopened(experiment)
        elif decision.experiment in experiments:
            _obey(experiments[decision.experiment], decision)

    arbiter.slots = {name: Slot(name, state.strategy, state.config) for name, state in states.items()}
    for name, state in states.items():
        if state.experiment:
            arbiter.slots[name].experiment = experiment = experiments[state.experiment.name]
            experiment.weights = state.experiment.weights
            experiment.obey(arbiter.agent.policy)
    for experiment in experiments.values():
        experiment.challengers = [arm for arm in experiment.sample.challengers if arm.in_play]
        experiment.sample.reset_draws()
        arbiter.report(experiment)


def _reopened(experiment: Experiment) -> Experiment:
    experiment.result = experiment.hold = experiment.cheaper = None
    experiment.summary = ""
    for arm in experiment.sample.challengers:
        arm.status = "testing"
    return experiment


def _obey(experiment: Experiment, decision: Decision) -> None:
    evidence = decision.evidence
    if decision.kind in _ARM_STATUS and decision.strategy:
        experiment.sample.arms[decision.strategy].status = evidence.get("status", _ARM_STATUS[decision.kind])
    elif decision.kind == "experiment_held":
        experiment.hold = Hold(evidence["cause"], evidence["reason"])
    elif decision.kind == "experiment_resumed":
        experiment.hold = None
    elif decision.kind == "experiment_ended":
        experiment.result, experiment.summary = evidence["result"], evidence["reason"]
        experiment.cheaper, experiment.ended_seq = evidence.get("cheaper"), decision.seq
