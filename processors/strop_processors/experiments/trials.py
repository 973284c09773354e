"""Steers the search for a table: freezes each one that the router puts forward, and starts its trial."""

from msgspec.structs import replace

from strop_processors.experiments.experiment import Hold
from strop_processors.experiments.recorder import Recorder
from strop_processors.experiments.search import Search
from strop_processors.experiments.state import Slot
from strop_processors.experiments.tables import overlay
from strop_processors.routing.router import Trial
from strop_schemas.decision import Decision

# A trial ends undecided at this many times the runs that came before it.
_SAMPLES, _LEAST_SAMPLE = 5, 100_000


def review(recorder: Recorder, slot: Slot, search: Search) -> None:
    plan, router, live = search.plan, search.router, recorder.state.live(slot)
    if plan.max_sample and router.runs >= plan.max_sample:
        recorder.end_all(
            slot,
            "applied" if search.applied and not live else "inconclusive",
            f"it reached its maximum sample of {plan.max_sample:,}",
        )
        return
    if live and live.winners:
        # The trial has spoken, and the gate has the last word.
        router.next_review = 2 * router.runs
        return
    splits, trial = router.splits, router.trial
    router.review(recorder.agent.policy.success_margin)
    if live and router.trial is not trial:
        recorder.end(live, "inconclusive", "the runs so far leave its table little chance", given_up=True)
    _review_hold(recorder, search)
    if router.trial and router.trial is not trial:
        _start_trial(recorder, slot, search, router.trial)
    elif router.ended:
        recorder.end_search(
            slot,
            search,
            "applied" if search.applied else "baseline_kept",
            f"{router.ended}, so {slot.serving.name} stays",
        )
    elif router.splits != splits and not router.trial:
        summary = f"{plan.name} now explores {len(router.splits)} groups of contexts"
        recorder.decide(
            "weights_refreshed", plan, None, summary, {"runs": router.runs} | recorder.state.slot_evidence(slot.name)
        )


def hear(recorder: Recorder, decision: Decision) -> None:
    """When a table's trial ends, the search goes on from what then serves."""
    slot = recorder.state.slots[decision.slot or ""]
    search, trial = slot.search, recorder.state.experiments.get(decision.experiment or "")
    if decision.kind != "experiment_ended" or decision.evidence.get("given_up") or not search or not trial:
        return
    if trial.plan.parent != search.plan.name or search.router.trial is None:
        return
    search.router.end_trial(won=trial.result == "applied")
    if trial.result == "applied":
        search.applied = trial.applied
        review(recorder, slot, search)
    elif trial.result == "won":
        recorder.end_search(slot, search, "won", f"{trial.name} won, and waits for an approval")
    elif trial.arms[1].status == "rejected":
        recorder.end_search(slot, search, "stopped", f"an operator rejected {trial.name}")
    elif search.applied:
        review(recorder, slot, search)


def _start_trial(recorder: Recorder, slot: Slot, search: Search, trial: Trial) -> None:
    plan, serving, router = search.plan, slot.serving, search.router
    name = recorder.new_name(plan.name, f"-table-{trial.number}")
    configs = {it: strategy.config for it, strategy in search.strategies.items()}
    table = overlay(name, trial.table, plan.where, search.strategies[plan.baseline], configs)
    trial_plan = replace(
        plan,
        name=name,
        baseline=serving.name,
        strategies=[serving.name, name],
        split={serving.name: 1.0, name: 1.0},
        max_sample=max(_LEAST_SAMPLE, _SAMPLES * router.runs),
        per=[],
        parent=plan.name,
        margin=trial.margin,
        claims=trial.claims,
    )
    summary = f"{name} started: the table that {plan.name} learned from {router.runs:,} runs, against {serving.name}"
    recorder.start(trial_plan, {serving.name: serving, name: table}, summary, by=None, forecasts=trial.forecasts)


def _review_hold(recorder: Recorder, search: Search) -> None:
    plan, before, reason = search.plan, search.hold, search.router.blocker
    search.hold = Hold("missing_data", reason) if reason else None
    if reason and not before:
        recorder.decide(
            "experiment_held", plan, None, f"{plan.name} is held: {reason}", {"cause": "missing_data", "reason": reason}
        )
    elif before and not reason:
        summary = f"{plan.name} goes on: the cause of its hold has cleared"
        recorder.decide("experiment_resumed", plan, None, summary, {"cause": before.cause})
