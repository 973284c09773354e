"""What an operator can do from a page: for each action, its request and what it would change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from strop.app import experiments, lessons, marks, proposals, quarantine, regressions, runs
from strop.app.core import Operation
from strop.app.experiments.actions import set_experiment, start_experiment, stop_experiment
from strop.formats import Row, one_line, percent, quoted, ramp_of
from strop.server.dashboard.visit import Visit, url
from strop_schemas.contexts import condition_of
from strop_schemas.errors import Refused


class Input(NamedTuple):
    name: str
    label: str
    hint: str = ""
    is_required: bool = False
    choices: Sequence[str] = ()


class Preview(NamedTuple):
    changes: list[str]
    # The action is refused if this differs when it is confirmed. Figures that move with every run stay out of it.
    rests_on: object
    blockers: Sequence[str] = ()


@dataclass
class Form:
    """The URL holds all that `fields` needs. `preview` raises Refused if the action cannot be done."""

    title: str
    operation: Operation[Any, Any]
    fields: Callable[[Visit], Row]
    preview: Callable[[Visit], Preview]
    inputs: Sequence[Input] = ()
    back: Callable[[Visit], str] = lambda visit: url("/agent", agent=visit.agent)


def _named(**parameters: str) -> Callable[[Visit], Row]:
    """The agent, and each field from the URL's parameter of this name."""
    return lambda visit: {field: visit.text(name) or None for field, name in (parameters | {"agent": "agent"}).items()}


def _words(visit: Visit, name: str) -> list[str]:
    return [word.strip() for word in visit.text(name).split(",") if word.strip()]


def _shares(visit: Visit) -> list[float]:
    return ramp_of(text) if (text := visit.text("ramp").strip()) else []


def _stages(shares: Sequence[float]) -> str:
    later = "".join(f", then {share:.0%}" for share in shares[1:])
    return f"The challengers get {shares[0]:.0%} of runs{later}{', each once it is shown to be safe' * bool(later)}."


def _slot(visit: Visit, slot: str) -> experiments.SlotStrategy | None:
    found = visit.ask(experiments.list_strategies, agent=visit.agent, slot=slot).items
    return found[0] if found else None


def _proposal(visit: Visit) -> tuple[proposals.Proposal, experiments.SlotStrategy | None]:
    found = visit.ask(proposals.list_proposals, agent=visit.agent, search=visit.text("id"), everything=True).items
    for proposal in found:
        if proposal.proposal_id == visit.text("id"):
            if proposal.status not in ("open", "rolled_back"):
                raise Refused(f"this proposal is no longer open: {proposal.summary}")
            return proposal, _slot(visit, proposal.slot)
    raise Refused(f"no proposal has the id {quoted(visit.text('id'))}")


def _approval(visit: Visit) -> Preview:
    proposal, slot = _proposal(visit)
    serving = slot.strategy if slot else proposal.baseline
    changes = [f"{proposal.strategy} replaces {serving} in slot {proposal.slot}, for all of its runs."]
    if slot and slot.experiment:
        changes.append(f"The experiment {slot.experiment} ends.")
    blockers = [proposal.summary] if proposal.status == "rolled_back" else proposal.blockers
    return Preview(changes, (proposal.status, serving, slot and slot.experiment), blockers)


def _rejection(visit: Visit) -> Preview:
    proposal, _ = _proposal(visit)
    return Preview([f"{proposal.strategy} is not applied, and gets no more of the experiment's runs."], proposal.status)


def _rollback(visit: Visit) -> Preview:
    slots = visit.ask(experiments.list_strategies, agent=visit.agent, limit=1_000).items
    for slot in slots:
        if slot.applied_by == visit.text("id"):
            changes = [f"{slot.previous} replaces {slot.strategy} in slot {slot.slot}."]
            changes += [f"The experiment {slot.experiment} ends."] if slot.experiment else []
            return Preview([*changes, "Strop will not try it again by itself."], (slot.strategy, slot.experiment))
    raise Refused("that application is no longer in force")


def _design(visit: Visit) -> Row:
    return {
        "agent": visit.agent,
        "experiment": visit.text("name").strip(),
        "strategies": [visit.text("baseline"), *_words(visit, "challengers")],
        "slot": visit.text("slot").strip() or None,
        "goal": visit.text("goal") or None,
        "ramp": _shares(visit),
        "per": _words(visit, "per"),
        "where": condition_of([text]) if (text := visit.text("where").strip()) else None,
    }


def _start(visit: Visit) -> Preview:
    design = start_experiment.request(_design(visit))
    slot = _slot(visit, design.slot)
    if slot and slot.experiment:
        raise Refused(f"slot {slot.slot} already has the live experiment {quoted(slot.experiment)}: stop it first")
    whose = f"Runs with {visit.text('where')}" if design.where else "Runs"
    changes = [f"{whose} in slot {design.slot} draw one of {', '.join(design.strategies)} at random."]
    changes += [_stages(design.ramp)] if design.ramp else []
    changes += [f"Strop learns a strategy for each {' and '.join(design.per)}."] if design.per else []
    aim = {"score": "does better", "cost": "is as good and cheaper", "speed": "is as good and quicker"}[design.goal]
    return Preview([*changes, f"A challenger wins if it {aim} than {design.strategies[0]}."], slot and slot.strategy)


def _live_experiment(visit: Visit) -> experiments.ExperimentDetail:
    found = visit.ask(experiments.get_experiment, agent=visit.agent, experiment=visit.text("name"), patterns=False)
    if found.result:
        raise Refused(f"it has already ended: {found.summary}")
    return found


def _ramp(visit: Visit) -> Preview:
    found = _live_experiment(visit)
    now = ", ".join(f"{arm.strategy} {arm.weight:.0%}" for arm in found.arms)
    changes = [f"The shares are now {now}.", _stages(_shares(visit) or [0]), "The evidence so far still counts."]
    return Preview(changes, (found.started_place, found.ramp, found.stage), found.stage_needs)


def _stop(visit: Visit) -> Preview:
    found = _live_experiment(visit)
    changes = [
        f"{found.experiment} ends, and cannot be resumed.",
        f"{found.serving} serves all runs of slot {found.slot}.",
    ]
    return Preview(changes, (found.started_place, found.status, found.serving))


def _release(visit: Visit) -> Preview:
    found = visit.ask(quarantine.list_quarantines, agent=visit.agent, search=visit.text("task"), limit=10_000).items
    for task in found:
        if task.task == visit.text("task"):
            return Preview([f"A failure of {task.task} fails the build again."], task.decision_id)
    raise Refused(f"{quoted(visit.text('task'))} is not in quarantine")


def _mark(visit: Visit) -> Preview:
    run = visit.ask(runs.get_run, agent=visit.agent, run_id=visit.text("run_id"))
    if run.mark == visit.text("mark"):
        raise Refused(f"this run is already marked {run.mark}")
    now, then = ("success" if it else "failure" for it in (run.success, visit.text("mark") == "false-fail"))
    changes = [f"Run {one_line(run.run_id)} counts as a {now} now, and will count as a {then}."]
    return Preview([*changes, "A win that rests on it is examined again."], run.mark)


def _lesson(visit: Visit) -> Preview:
    lesson = visit.ask(lessons.get_lesson, agent=visit.agent, lesson_id=visit.text("id"))
    if lesson.status != "proposed":
        raise Refused(f"this lesson is {lesson.status.replace('_', ' ')}, and waits for no approval")
    fate = "may go into the agent's prompts" if visit.text("do") == "approve-lesson" else "stays out of every prompt"
    quote = [f"It quotes: {lesson.quote}"] if lesson.quote else []
    return Preview([f"This text {fate}: {lesson.text}", *quote], (lesson.text, lesson.quote))


def _acceptance(visit: Visit) -> Preview:
    for regression in visit.ask(regressions.list_regressions, agent=visit.agent).items:
        if regression.decision_id == visit.text("id"):
            level = f" of {percent(regression.current)}" if regression.measure == "success" else ""
            change = f"The present level{level} becomes the usual one, and only a further fall is reported."
            return Preview([f"{regression.summary}.", change], regression.decision_id)
    raise Refused("this regression is no longer open")


def _to_run(visit: Visit) -> str:
    return url("/runs", agent=visit.agent, run_id=visit.text("run_id"))


_RAMP_HINT = "The challengers' percentage at each stage, such as 5, 25, 50"
_DESIGN = (
    Input("name", "Name", is_required=True),
    Input("baseline", "Baseline", "The strategy that serves now", is_required=True),
    Input("challengers", "Challengers", "With commas between them", is_required=True),
    Input("goal", "Goal", choices=("score", "cost", "speed")),
    Input("ramp", "Ramp", _RAMP_HINT),
    Input("per", "Route by", "Context keys, to learn a strategy for each value"),
    Input("where", "Only where", "KEY=VALUE"),
    Input("slot", "Slot", "default"),
)
_MARK = Input("mark", "Mark", is_required=True, choices=("false-fail", "false-pass", "confirmed-bug"))
_EXPERIMENT = _named(experiment="name")

FORMS = {
    "approve": Form("Approve", proposals.approve_proposal, _named(proposal="id"), _approval),
    "reject": Form("Reject", proposals.reject_proposal, _named(proposal="id"), _rejection),
    "roll-back": Form("Roll back", proposals.roll_back_strategy, _named(decision_id="id"), _rollback),
    "start": Form("Start an experiment", start_experiment, _design, _start, _DESIGN),
    "ramp": Form(
        "Change the ramp",
        set_experiment,
        lambda visit: _EXPERIMENT(visit) | {"ramp": _shares(visit)},
        _ramp,
        [Input("ramp", "Ramp", _RAMP_HINT, is_required=True)],
    ),
    "stop": Form("Stop the experiment", stop_experiment, _EXPERIMENT, _stop),
    "release": Form(
        "Release",
        quarantine.release_tasks,
        lambda visit: {"agent": visit.agent, "tasks": [visit.text("task")]},
        _release,
    ),
    "mark": Form("Mark the run", marks.mark_run, _named(run_id="run_id", mark="mark"), _mark, [_MARK], _to_run),
    "approve-lesson": Form("Approve the lesson", lessons.approve_lesson, _named(lesson_id="id"), _lesson),
    "reject-lesson": Form("Reject the lesson", lessons.reject_lesson, _named(lesson_id="id"), _lesson),
    "accept": Form("Accept the new level", regressions.accept_regression, _named(decision_id="id"), _acceptance),
}
