"""The gate as a checklist: what a challenger must pass to win, and then to be applied without an approval."""

from typing import Any, NamedTuple

from strop_processors.experiments.arm import Arm
from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.slots import Cycle
from strop_processors.outcomes.rate import evidence_above
from strop_schemas.policy import Policy

# Far short of proof. It delays a true winner by a few runs, and stops most that only got the easier tasks.
MAX_TASK_MIX = 1.5
CHECKS_TO_WIN = 4


class GateCheck(NamedTuple):
    name: str
    value: float | bool
    threshold: float | bool
    passed: bool
    blocker: str


def gate_checks(experiment: Experiment, arm: Arm, policy: Policy, cycle: Cycle) -> list[GateCheck]:
    """The first CHECKS_TO_WIN make a win."""
    sample, baseline, hold = experiment.sample, experiment.plan.baseline, experiment.hold
    rate = f"{arm.successes / arm.settled:.1%} so far" if arm.settled else "no runs yet"
    mix, applied = arm.mix.z_score, cycle.automatic_applications

    def test(name: str, evidence: float, claim: str) -> GateCheck:
        confidence, bar = experiment.confidence(evidence), policy.min_confidence
        return GateCheck(
            name, confidence, bar, confidence > bar, f"{claim}: confidence {confidence:.3f}, needs over {bar:g}"
        )

    return [
        GateCheck("not_held", hold is None, True, hold is None, f"held: {hold.reason}" if hold else ""),
        GateCheck(
            "min_sample",
            sample.size,
            experiment.min_sample,
            sample.size >= experiment.min_sample,
            f"the sample is {sample.size:,}, below the minimum of {experiment.min_sample:,}",
        ),
        test("score_better", arm.score.evidence(), f"{arm.name} is not shown to score above {baseline}"),
        test(
            "success_not_worse",
            arm.outcome.evidence(-policy.success_margin),
            f"the {experiment.plan.outcome} of {arm.name} may be over {100 * policy.success_margin:g} points below "
            f"that of {baseline}",
        ),
        test(
            "success_above_floor",
            evidence_above(policy.min_success, arm.successes, arm.failures),
            f"the success of {arm.name} ({rate}) is not shown to be above the floor of {100 * policy.min_success:g}%",
        ),
        GateCheck(
            "task_mix", mix, MAX_TASK_MIX, mix <= MAX_TASK_MIX, f"{arm.name} may have had the easier tasks so far"
        ),
        GateCheck(
            "no_ci_runs", sample.ci_runs, 0, not sample.ci_runs, "the evidence includes CI runs, which only propose"
        ),
        GateCheck(
            "auto_apply", policy.auto_apply, True, policy.auto_apply, "auto-apply is off, so it needs an approval"
        ),
        GateCheck(
            "cycle_limit",
            applied,
            policy.max_applications,
            applied < policy.max_applications,
            f"this cycle has had its {policy.max_applications} automatic applications",
        ),
    ]


def blockers(checks: list[GateCheck]) -> list[str]:
    return [check.blocker for check in checks if not check.passed]


def checklist(checks: list[GateCheck]) -> list[dict[str, Any]]:
    return [{"name": c.name, "value": c.value, "threshold": c.threshold, "passed": c.passed} for c in checks]
