"""Finds out whether the guard's rollback was right.

The guard cannot tell a bad strategy from an outage or from harder tasks. Only a randomised comparison with the
restored strategy can, so the one that was rolled back gets a small share in a new experiment.
"""

from msgspec.structs import replace

from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.plan import Guardrail, Retrial
from strop_processors.experiments.recorder import Recorder
from strop_processors.experiments.review import announce_weights
from strop_processors.experiments.state import Application
from strop_schemas.decision import Decision
from strop_schemas.guardrails import AMOUNTS, DURATION
from strop_schemas.policy import Policy

# The agent's events before each retrial draws. They grow, and then end, so that a strategy cannot flap.
WAITS = 200, 2_000, 20_000
# A retrial ends undecided at this many times the sample of the win before it.
_SAMPLES, _LEAST_SAMPLE = 5, 5_000


def start(recorder: Recorder, application: Application, rollback: Decision) -> None:
    candidate, restored, policy = application.candidate, application.previous, recorder.agent.policy
    first = candidate.plan
    number = first.retrial.number + 1 if first.retrial else 1
    if not policy.retrial_share or number > len(WAITS) or candidate.name == restored.name:
        return
    overridden = ["success_above_floor"] if "success_above_floor" in application.failed_checks else []
    waived = [] if application.automatic else ["auto_apply", "cycle_limit", *overridden]
    retrial = Retrial(
        number,
        rollback.decision_id,
        application.decision_id,
        first.origin,
        rollback.place + WAITS[number - 1],
        application.automatic,
        application.by,
        waived,
    )
    plan = replace(
        first,
        name=recorder.new_name(first.origin, f"-retrial-{number}"),
        baseline=restored.name,
        strategies=[restored.name, candidate.name],
        allocation="fixed",
        split={restored.name: round(1 - policy.retrial_share, 6), candidate.name: policy.retrial_share},
        ramp=[],
        min_sample=None,
        max_sample=first.max_sample if first.retrial else max(_LEAST_SAMPLE, _SAMPLES * application.sample),
        limits=_limits(application, policy),
        parent=None,
        # All of a strategy's retrials together are wrong with less than the stated chance.
        claims=2**number,
        retrial=retrial,
    )
    if candidate.grounds == "tie":
        plan = replace(plan, goal="cost", success_weight=1.0, speed_weight=0.0, cost_weight=0.0)
    summary = (
        f"{plan.name} started: after {WAITS[number - 1]:,} more events, {candidate.name} gets "
        f"{policy.retrial_share:.0%} of runs against {restored.name}, to see whether the fall was its fault"
    )
    recorder.start(plan, {restored.name: restored, candidate.name: candidate.serves}, summary, by=None)


def begin_drawing(recorder: Recorder, experiment: Experiment) -> None:
    experiment.is_waiting = False
    announce_weights(recorder, experiment, "weights_set", {experiment.plan.baseline: 1.0}, "its wait is over")


def _limits(application: Application, policy: Policy) -> list[Guardrail]:
    """The policy's bounds become limits, so that a strategy which has turned dear or slow is dropped at once."""
    limits = list(application.candidate.plan.limits)
    for measure, ratio in application.ratios.items():
        if measure in AMOUNTS and not any(it.measure == measure and it.is_upper for it in limits):
            factor = policy.max_duration_factor if measure == DURATION else policy.max_cost_factor
            # An approval accepted the price that it saw.
            limits.append(
                Guardrail(measure, factor * (1.0 if application.automatic else max(1.0, ratio)), from_policy=True)
            )
    return limits
