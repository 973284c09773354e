"""Whether an agent is on its way to the policy's target."""

from strop_schemas.policy import Policy
from strop_schemas.rows.cycles import Target, TargetStatus

# Sooner than this, a difference tells of the hour of the day or the order of a file.
_FEWEST_DAYS = 1.0
_Z_99 = 2.58


def target_of(improvement: tuple[float, float] | None, days: float | None, policy: Policy) -> Target:
    """From the improvement with its standard error, and the days since the baseline was fixed."""
    goal = policy.target_improvement
    if improvement is None or days is None or days < _FEWEST_DAYS:
        waiting: TargetStatus = "no_baseline" if days is None else "too_early" if days < _FEWEST_DAYS else "not_known"
        return Target(waiting, goal, policy.target_days, days)
    (gain, error), pace = improvement, goal * min(1.0, days / policy.target_days)
    low, high = max(-1.0, gain - _Z_99 * error), gain + _Z_99 * error
    status: TargetStatus = (
        "reached" if low >= goal else "on_track" if low >= pace else "behind" if high < pace else "not_known"
    )
    return Target(status, goal, policy.target_days, days, gain, low, high)
