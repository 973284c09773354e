"""The rules that judge a history from its first run, with no training."""

from collections.abc import Sequence
from math import comb, exp, log

from strop_processors.flaky.evidence import Evidence
from strop_processors.flaky.history import BUG, PASSED, REVISION, TaskHistory
from strop_schemas.policy import Policy
from strop_schemas.rows.flaky import Verdict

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


def verdict(history: TaskHistory, positions: Sequence[int], evidence: Evidence, flaky: bool, policy: Policy) -> Verdict:
    """`positions` are the comparable runs. `flaky` says whether the judge, rules or model, is confident enough."""
    outcomes = bytes(map(history.outcomes.__getitem__, positions))
    streak = len(outcomes) - 1 - outcomes.rfind(PASSED)
    if BUG in outcomes[len(outcomes) - streak :]:
        return "broken"
    if streak >= policy.broken_runs and _chance_of_streak(history, positions, outcomes, streak) < _UNLIKELY_STREAK:
        return "broken"
    if flaky:
        return "flaky"
    if streak:
        return "broken" if streak >= policy.broken_runs and not evidence.hints_at_flakes else "failing"
    return "suspect" if evidence.hints_at_flakes else "stable"


def _chance_of_streak(history: TaskHistory, positions: Sequence[int], outcomes: bytes, streak: int) -> float:
    """How well the test's own flakes explain its latest failures."""
    earlier = len(outcomes) - streak
    if flakes := earlier - outcomes.count(PASSED):
        return float(((flakes + 1) / (earlier + 2)) ** streak)
    # Trials of the same code are in no meaningful order, so only many passes before the failures show a change.
    revisions, builds = history.column(REVISION), history.builds()
    code = [revisions[at] or builds[at] for at in positions]
    passes = code[:earlier].count(code[-1])
    return 1 / comb(passes + streak, streak) if passes else 0.0
