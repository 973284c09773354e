"""Each bar that a decision had to clear, and by how much it did."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic import Field

from strop.app.core import Result

Fields = Mapping[str, Any]

_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    "above": operator.gt,
    "at least": operator.ge,
    "at most": operator.le,
    "below": operator.lt,
    "is": operator.eq,
}
# Checks now say what they mean. These are the first rules' that did not pass by being at least their threshold.
_FIRST_RELATIONS = {
    **dict.fromkeys(("score_better", "success_not_worse", "success_above_floor", "canary_no_worse"), "above"),
    **dict.fromkeys(("task_mix", "no_ci_runs"), "at most"),
    "cycle_limit": "below",
}


class Threshold(Result):
    name: str
    meaning: str
    value: Any
    relation: str
    threshold: Any
    margin: float | None = Field(description="How far the value is on the passing side. Null for a switch.")
    passed: bool


def thresholds_of(kind: str, evidence: Fields, confidence: float | None = None) -> list[Threshold]:
    checks = list(evidence.get("checks", ()))
    # The evidence of other rules may lack a field.
    with suppress(KeyError):
        for name, meaning, value, relation, bar in _implied(kind, evidence, evidence["policy"], confidence):
            check = {"name": name, "meaning": meaning, "value": value, "relation": relation, "threshold": bar}
            checks.append(check | {"passed": _RELATIONS[relation](value, bar)})
    return list(map(_threshold, checks))


def _threshold(check: Fields) -> Threshold:
    name, value, bar = check["name"], check["value"], check["threshold"]
    relation = check.get("relation") or ("is" if isinstance(value, bool) else _FIRST_RELATIONS.get(name, "at least"))
    is_switch = relation == "is" or value is None or bar is None
    margin = None if is_switch else value - bar if relation in ("above", "at least") else bar - value
    meaning = check.get("meaning") or name.replace("_", " ").capitalize()
    return Threshold(**{**check, "meaning": meaning, "relation": relation, "margin": margin})


def _implied(
    kind: str, facts: Fields, policy: Fields, confidence: float | None
) -> Iterator[tuple[str, str, Any, str, Any]]:
    """The bars of learners that give their numbers and leave the comparison to the reader."""

    def by_policy(name: str, meaning: str, value: Any) -> tuple[str, str, Any, str, Any]:
        return name, meaning, value, "at least", policy[name]

    match kind:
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
        case "flaky_detected" | "flaky_cleared" if confidence is not None:
            yield by_policy("flaky_confidence", "Confidence that the task is flaky", confidence)
        case "task_quarantined":
            yield by_policy("quarantine_failures", "Builds with the same failure", len(set(facts["runs"].values())))
        case "convergence_changed" if facts["reading"] in ("stalling", "converged"):
            yield by_policy("convergence_stalls", "Revisions in a row with no gain, to converge", facts["stalls"])
        case "convergence_changed":
            yield "p_value", "Chance of such a difference with no real change", facts["p_value"], "at most", 0.05
        case "regression_detected" | "improvement_detected":
            yield "change", "Evidence of a change", facts["statistic"], "at least", facts["threshold"]
        case "strategy_rolled_back" if facts["guard"]:
            guard = facts["guard"]
            yield "guard", "The guard's evidence of harm", guard["statistic"], "above", guard["threshold"]
        case "strategy_confirmed":
            guard = facts["guard"]
            yield by_policy("guard_runs", "Runs watched", guard["runs_watched"])
            yield "guard", "The guard's evidence of harm", guard["statistic"], "at most", guard["threshold"]
