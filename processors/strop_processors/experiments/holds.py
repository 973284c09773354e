"""Signs that an experiment's runs are not the random sample that they claim to be."""

from math import log

from strop_processors.experiments.experiment import Arm, Experiment, Hold
from strop_processors.experiments.sums import JUDGED_SPLIT, MIX, SPLIT

# A sound experiment is held for its split, its mix or its scoring with a chance below 1 in this many, for each.
FALSE_HOLD_ODDS = 1_000
SILENT_RUNS = 12
# Of the sticky keys. A few may cross for a harmless reason, such as a client that starts with no decisions.
CROSSED_SHARE, _CROSSED_KEYS = 0.01, 2
# A hold is lifted once its sign has fallen to this share of what raises it, so that it does not flicker.
_RELEASE = 0.5


def find_hold(experiment: Experiment) -> Hold | None:
    """Also notes which arms have been heard from, so call it only at a review."""
    bar = _RELEASE if experiment.hold else 1.0
    silences = [hold for arm in (experiment.baseline, *experiment.challengers) if (hold := _silence(experiment, arm))]
    if silences:
        return silences[0]
    if (keys := experiment.keys) and keys.crossed > bar * max(_CROSSED_KEYS, CROSSED_SHARE * len(keys.known)):
        reason = f"{keys.crossed:,} of {len(keys.known):,} sticky keys got more than one strategy, so keys do not stick"
        return Hold("crossed_keys", reason)
    needed = bar * log(FALSE_HOLD_ODDS * (len(experiment.arms) - 1))
    for challenger in experiment.challengers:
        for sign in SPLIT, MIX, JUDGED_SPLIT:
            if (imbalance := experiment.sums.imbalance(challenger.index, sign)).reaches(needed):
                more, fewer = (challenger, experiment.baseline)[:: 1 if imbalance.excess > 0 else -1]
                return _imbalance_hold(sign, more, fewer)
    return None


def _imbalance_hold(sign: int, more: Arm, fewer: Arm) -> Hold:
    if sign == SPLIT:
        return Hold(
            "wrong_split",
            f"{more.name} has {more.runs:,} runs and {fewer.name} has {fewer.runs:,}, which their weights cannot "
            f"explain: runs of {fewer.name} are being lost, or the logged weights are wrong",
        )
    if sign == MIX:
        return Hold("task_mix", f"{more.name} gets easier tasks than {fewer.name}, so the draw is not random")
    return Hold(
        "unscored",
        f"more of the runs of {more.name} are scored than of {fewer.name}: a judge may score a sample, but must pick "
        "it without regard to the strategy",
    )


def _silence(experiment: Experiment, arm: Arm) -> Hold | None:
    totals, (units, due_then) = experiment.totals(arm), arm.last_heard
    if totals.units != units:
        arm.last_heard = totals.units, totals.due
    elif (due := totals.due - due_then) >= SILENT_RUNS:
        lately = f"nothing since its run {arm.runs:,}" if arm.runs else "no runs"
        return Hold("silent_arm", f"{arm.name} has reported {lately}, though about {due:,.0f} were due")
    return None
