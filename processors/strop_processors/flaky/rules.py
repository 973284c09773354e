"""The rules that judge a history from its first run, with no training."""

from math import exp, log

from strop_processors.flaky.evidence import Evidence
from strop_processors.flaky.history import BROKEN, BUG, FAILING, FLAKY, PASSED, STABLE, SUSPECT, TaskHistory
from strop_schemas.policy import Policy

# A history never proves that the machine or a dependency did not change instead.
MOST_CONFIDENCE = 0.99
_PRIOR_ODDS = 1 / 19
_CONTRADICTION = 2_000
# A blip and a double blip, by whether revisions are known: then one commit may have broken what the next mended.
_BLIPS = {False: (15, 4), True: (6, 2)}
_UNLIKELY_STREAK = 0.001


def log_odds(evidence: Evidence) -> float:
    """One task in twenty is taken to be flaky, and each contradiction and blip multiplies the odds."""
    blip, double_blip = _BLIPS[evidence.has_revisions]
    return (
        log(_PRIOR_ODDS)
        + evidence.contradictions * log(_CONTRADICTION)
        + evidence.blips * log(blip)
        + evidence.double_blips * log(double_blip)
    )


def confidence(evidence: Evidence) -> float:
    return min(MOST_CONFIDENCE, 1 / (1 + exp(-log_odds(evidence)))) if evidence.hints_at_flakes else 0.0


def is_broken(history: TaskHistory, policy: Policy) -> bool:
    """Whether the present streak of failures is a confirmed bug, or too long for the task's own flakes to explain."""
    outcomes = history.outcomes
    earlier = outcomes.rfind(PASSED) + 1
    streak = len(outcomes) - earlier
    if BUG in outcomes[earlier:]:
        return True
    if streak < policy.broken_runs:
        return False
    flakes = earlier - outcomes.count(PASSED)
    return not flakes or ((flakes + 1) / (earlier + 2)) ** streak < _UNLIKELY_STREAK


def verdict(history: TaskHistory, evidence: Evidence, flaky: bool, policy: Policy) -> str:
    """`flaky` says whether the judge, rules or model, is confident enough."""
    if is_broken(history, policy):
        return BROKEN
    if flaky:
        return FLAKY
    if history.streak:
        return BROKEN if history.streak >= policy.broken_runs and not evidence.hints_at_flakes else FAILING
    return SUSPECT if evidence.hints_at_flakes else STABLE
