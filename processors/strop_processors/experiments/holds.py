"""Signs that an experiment's runs are not the random sample that they claim to be."""

from math import log

from msgspec import Struct

from strop_processors.experiments.arm import Arm
from strop_processors.experiments.sample import Sample

# A sound experiment is held for its split, or for its mix, with a chance below 1 in this many.
FALSE_HOLD_ODDS = 1_000
SILENT_RUNS = 12
UNSCORED_SHARE = 0.05
# A hold is lifted once its sign has fallen to this share of what raises it, so that it does not flicker.
_RELEASE = 0.5


class Hold(Struct, frozen=True):
    cause: str
    reason: str


def find_hold(sample: Sample, challengers: list[Arm], held: bool) -> Hold | None:
    """Also notes which arms have been heard from, so call it only at points that the events decide."""
    bar = _RELEASE if held else 1.0
    needed = bar * log(FALSE_HOLD_ODDS * len(sample.challengers))
    baseline, silent = sample.baseline, None
    for challenger in challengers:
        silent = _silence(challenger, baseline) or silent
    if silent:
        return silent
    for challenger in challengers:
        if challenger.split.reaches(needed):
            more, fewer = (challenger, baseline) if challenger.split.excess > 0 else (baseline, challenger)
            return Hold(
                "wrong_split",
                f"{more.name} has {more.runs:,} runs and {fewer.name} has {fewer.runs:,}, which their weights cannot "
                f"explain: runs of {fewer.name} are being lost, or the logged weights are wrong",
            )
        if challenger.mix.reaches(needed):
            easier, harder = (challenger, baseline) if challenger.mix.excess > 0 else (baseline, challenger)
            return Hold("task_mix", f"{easier.name} gets easier tasks than {harder.name}, so the draw is not random")
    if sample.unscored > bar * UNSCORED_SHARE * max(100, sample.size + sample.unscored):
        return Hold(
            "unscored",
            f"{sample.unscored:,} successful runs have no score yet: score every one, or use a longer settling window",
        )
    return None


def _silence(challenger: Arm, baseline: Arm) -> Hold | None:
    excess, hold = challenger.split.excess, None
    for index, arm in enumerate((challenger, baseline)):
        runs, excess_then = challenger.last_heard[index]
        if arm.runs != runs:
            challenger.last_heard[index] = arm.runs, excess
        # While one of the two is silent, the excess moves by exactly the runs that it was due.
        elif (due := abs(excess - excess_then)) >= SILENT_RUNS:
            lately = f"nothing since its run {runs:,}" if runs else "no runs"
            hold = Hold("silent_arm", f"{arm.name} has reported {lately}, though about {due:,.0f} were due")
    return hold
