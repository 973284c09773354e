"""The experiment in which a training file's runs are logged."""

from itertools import count

from strop.app.experiments import Experiment, list_experiments, list_strategies
from strop.app.experiments.actions import start_experiment, stop_experiment
from strop.connections.base import Connection
from strop.training.plan import Strategy, TrainingPlan
from strop_schemas.errors import Refused


def experiments_of(connection: Connection, plan: TrainingPlan) -> list[Experiment]:
    """The agent's, live ones first and then the newest. The agent may be new, so it is not named in the request."""
    return [it for it in connection.call_all(list_experiments) if it.agent == plan.agent]


def current_strategy(connection: Connection, plan: TrainingPlan) -> Strategy:
    """What the plan's slot serves, or else the plan's first."""
    served = [it.strategy for it in connection.call_all(list_strategies, slot=plan.slot) if it.agent == plan.agent]
    return next((it for it in plan.strategies if it.name in served), plan.strategies[0])


def live_experiment(connection: Connection, plan: TrainingPlan) -> Experiment | None:
    """Raises Refused if the slot runs one that is not the plan's. A retrial gives way."""
    for live in experiments_of(connection, plan):
        if live.slot == plan.slot and live.status != "ended" and not live.retrial_of:
            names = {it.name for it in plan.strategies}
            if live.experiment.rpartition("-")[0] == plan.name and set(live.strategies) == names:
                return live
            raise Refused(
                f"slot {plan.slot!r} runs the experiment {live.experiment!r}, which is not this file's: "
                "end it with strop experiment stop, or name another slot"
            )
    return None


def join_experiment(connection: Connection, plan: TrainingPlan, has_scores: bool) -> tuple[str, bool]:
    """The name of the plan's live experiment, which is started if need be, and whether it judges by score."""
    if live := live_experiment(connection, plan):
        if live.outcome == "score" or not has_scores:
            return live.experiment, live.outcome == "score"
        note = "its commands now give scores"
        connection.call(stop_experiment, agent=plan.agent, experiment=live.experiment, note=note)
    used = {it.experiment for it in experiments_of(connection, plan)}
    name = next(name for number in count(1) if (name := f"{plan.name}-{number}") not in used)
    connection.call(
        start_experiment,
        agent=plan.agent,
        experiment=name,
        slot=plan.slot,
        baseline=current_strategy(connection, plan).name,
        strategies=[it.name for it in plan.strategies],
        outcome="score" if has_scores else "success",
    )
    return name, has_scores
