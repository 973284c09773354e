"""Starting, changing and stopping experiments."""

from typing import Any

from pydantic import Field

from strop.app.core import Action, Outcome, Session, action, the_agent, the_only
from strop.app.core.lookup import check_context_keys
from strop.app.experiments import Experiment, ListStrategies, Named, find_experiment, list_strategies
from strop.formats import one_line, quoted
from strop_schemas.errors import Refused
from strop_schemas.events.experiments import Design, Ramp, Weights
from strop_schemas.fields import Name
from strop_schemas.guardrails import PATTERN, Limit


class StartExperiment(Design, Action):
    experiment: Name = Field(description="A new name.")
    agent: Name | None = Field(None, description="Needless if there is only one.")
    baseline: Name | None = Field(None, description="The first of `strategies` unless given.")


@action(new_agents=True)
def start_experiment(session: Session, request: StartExperiment) -> Outcome:
    """Start drawing an agent's strategy at random, to compare challengers with the baseline."""
    agent, baseline = the_agent(session, request.agent), request.baseline or request.strategies[0]
    design: dict[str, Any] = request.model_dump(include=set(Design.model_fields), exclude_defaults=True)
    design["limits"] = [_with_whole_id(session, agent, limit).model_dump() for limit in request.limits]
    for slot in list_strategies.function(session, ListStrategies(agent=agent, slot=request.slot)).items:
        # A table has a name of its own, which people need not spell: the strategy that it falls back on will do.
        table = slot.routing["table"] if isinstance(slot.routing, dict) else None
        if isinstance(table, dict) and baseline == table["otherwise"] and slot.strategy not in request.strategies:
            session.notify(f"the baseline is the table that serves now, {quoted(slot.strategy)}")
            design["strategies"] = [slot.strategy if it == baseline else it for it in request.strategies]
            if request.weights and baseline in request.weights:
                design["weights"][slot.strategy] = design["weights"].pop(baseline)
            baseline = slot.strategy
    check_context_keys(session, agent, [*request.per, *(request.where or ())])
    event = {"type": "experiment_started", "agent": agent, "experiment": request.experiment, "baseline": baseline}
    return session.submit(request, event | design)


class SetExperiment(Named, Action):
    weights: Weights | None = Field(None, description="For each strategy still in play, in proportion.")
    ramp: Ramp = Field([], description="Or else a new ramp: the challengers' share at each stage, such as 0.25, 0.5.")


@action()
def set_experiment(session: Session, request: SetExperiment) -> Outcome:
    """Change the shares of a live experiment. Its evidence and its guarantee carry on."""
    event = {"type": "experiment_set", "agent": _find_live(session, request).agent, "experiment": request.experiment}
    return session.submit(request, event | {"weights": request.weights, "ramp": request.ramp})


class StopExperiment(Named, Action):
    pass


@action()
def stop_experiment(session: Session, request: StopExperiment) -> Outcome:
    """End an experiment. Its slot goes back to what served before, and an open proposal can still be approved."""
    agent = _find_live(session, request).agent
    return session.submit(request, {"type": "experiment_stopped", "agent": agent, "experiment": request.experiment})


def _find_live(session: Session, request: Named) -> Experiment:
    if (found := find_experiment(session, request)).result:
        raise Refused(f"{one_line(found.experiment)} has already ended: {found.summary}")
    return found


def _with_whole_id(session: Session, agent: str, limit: Limit) -> Limit:
    """A limit on a pattern that does not exist could never be broken."""
    if not limit.measure.startswith(PATTERN):
        return limit
    start = limit.measure.removeprefix(PATTERN)
    of_runs = "agent = {agent:String} AND tool IS NULL"
    sql = f"SELECT key AS pattern_id FROM report_pattern WHERE {of_runs} AND startsWith(key, {{start:String}})"
    ids = [str(row["pattern_id"]) for row in session.query(f"{sql} LIMIT 6", agent=agent, start=start)]
    found = the_only(ids, f"no pattern of failed runs has the id {quoted(start)}", "give more of the id", str)
    return limit.model_copy(update={"measure": PATTERN + found})
