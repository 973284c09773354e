"""Each bar that a decision had to clear, and by how much it did."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

Fields = Mapping[str, Any]

_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "above": operator.gt,
    "at least": operator.ge,
    "at most": operator.le,
    "below": operator.lt,
    "is": operator.eq,
}
# The meaning and the relation of each check that a learner puts in `evidence["checks"]`.
_CHECKS = {
    "not_held": ("The experiment is not held", "is"),
    "min_sample": ("Size of the sample", "at least"),
    "score_better": ("Confidence that it scores above the baseline", "above"),
    "success_not_worse": ("Confidence that it succeeds about as often, or more", "above"),
    "success_above_floor": ("Confidence that its success is above min_success", "above"),
    "task_mix": ("How much easier its tasks were (z-score)", "at most"),
    "no_ci_runs": ("CI runs in the evidence", "at most"),
    "auto_apply": ("Auto-apply is on", "is"),
    "cycle_limit": ("Automatic applications earlier in the cycle", "below"),
    "pattern_stands": ("Its pattern still stands", "is"),
    "cause_is_avoidable": ("The failure is neither flaky nor environmental", "is"),
    "supporting_runs": ("Runs that support it", "at least"),
    "win_stands": ("The win that it reports still stands", "is"),
    "experiment_ended": ("That experiment has ended", "is"),
    "operator_approved": ("An operator approved it", "is"),
    "canary_runs": ("Runs in its canary", "at least"),
    "canary_split_as_drawn": ("The canary's runs are split as drawn", "is"),
    "canary_no_worse": ("Confidence that runs given it do no worse", "above"),
    "trust": ("Trust in it", "at least"),
}


@dataclass
class Threshold:
    name: str
    meaning: str
    value: Any
    relation: str
    threshold: Any
    # How far the value is on the passing side; negative on the other. None for a switch.
    margin: float | None
    passed: bool


def thresholds_of(decision: Fields, evidence: Fields) -> list[Threshold]:
    thresholds = []
    for check in evidence.get("checks", ()):
        name, value, bar, passed = (check[field] for field in ("name", "value", "threshold", "passed"))
        unknown = (
            "is" if isinstance(value, bool) else "at least" if value is None or (value >= bar) == passed else "at most"
        )
        meaning, relation = _CHECKS.get(name, (name.replace("_", " ").capitalize(), unknown))
        thresholds.append(_threshold(name, meaning, value, relation, bar, passed))
    # The evidence of older rules may lack a field.
    with suppress(KeyError):
        for name, meaning, value, relation, bar in _implied(decision, evidence, evidence["policy"]):
            thresholds.append(_threshold(name, meaning, value, relation, bar, _RELATIONS[relation](value, bar)))
    return thresholds


def _threshold(name: str, meaning: str, value: Any, relation: str, bar: Any, passed: bool) -> Threshold:
    if relation == "is" or value is None:
        return Threshold(name, meaning, value, relation, bar, None, passed)
    margin = value - bar if relation in ("above", "at least") else bar - value
    return Threshold(name, meaning, value, relation, bar, margin, passed)


def _implied(decision: Fields, facts: Fields, policy: Fields) -> Iterator[tuple[str, str, Any, str, Any]]:
    """The bars of learners that give their numbers and leave the comparison to the reader."""

    def by_policy(name: str, meaning: str, value: Any) -> tuple[str, str, Any, str, Any]:
        return name, meaning, value, "at least", policy[name]

    match decision["kind"]:
        case "pattern_detected" | "pattern_withdrawn":
            yield by_policy("pattern_count", "Failures in the pattern", facts["count"])
            yield by_policy("pattern_confidence", "Confidence that they are one pattern", facts["confidence"])
        case "pattern_spiked":
            yield "spike", "Log-likelihood of a rise", facts["log_likelihood"], "at least", facts["threshold"]
        case "pattern_returned":
            yield by_policy("pattern_quiet_runs", "Runs without it", facts["quiet_runs"])
            yield (
                "usual_gap",
                "Runs without it, against its usual gaps",
                facts["quiet_runs"],
                "above",
                facts["threshold"],
            )
        case "flaky_detected" | "flaky_cleared":
            yield by_policy("flaky_confidence", "Confidence that the task is flaky", decision["confidence"] or 0.0)
        case "task_quarantined":
            yield by_policy("quarantine_failures", "Builds with the same failure", len(set(facts["runs"].values())))
        case "convergence_changed" if facts["reading"] in ("stalling", "converged"):
            yield by_policy("convergence_stalls", "Revisions in a row with no gain, to converge", facts["stalls"])
        case "convergence_changed" if facts["fixes"] or facts["regressions"]:
            (few, _), (many, name) = sorted([(facts["fixes"], "fixed"), (facts["regressions"], "regressed")])
            meaning = f"Tasks {name}, against convergence_ratio times the others"
            yield "convergence_ratio", meaning, many, "at least", policy["convergence_ratio"] * few
        case "strategy_rolled_back" if "guard" in facts:
            guard = facts["guard"]
            yield "guard", "The guard's evidence of a fall", guard["statistic"], "above", guard["threshold"]
        case "strategy_confirmed":
            guard = facts["guard"]
            yield by_policy("guard_runs", "Runs watched", guard["runs_watched"])
            yield "guard", "The guard's evidence of a fall", guard["statistic"], "at most", guard["threshold"]
