"""What a history shows, counted. The rules and the model both judge from these counts."""

import re
from typing import NamedTuple

from strop_processors.flaky.history import BUG, PASSED, TaskHistory

# A step is one revision, or one run that names none: p or f if it ran once, P or F if reruns agreed, m if they did not.
_RERUN = {"pp": "P", "Pp": "P", "ff": "F", "Ff": "F"}
_BLIP = re.compile("(?<![fFm])f(?=[pP])|(?<=f)p(?=f)")
_DOUBLE_BLIP = re.compile("(?<![fFm])ff(?=[pP])|(?<=f)pp(?=f)")
_BREAKAGE = re.compile("[fF]{3,}|f?F[fF]?")


class Evidence(NamedTuple):
    runs: int
    failures: int
    flips: int
    # Revisions on which the task both passed and failed.
    contradictions: int
    # Outcomes that lasted one step, and two, before they reverted.
    blips: int
    double_blips: int
    # Failures that lasted three steps, or that a rerun confirmed.
    breakages: int
    # Revisions that ran more than once and always passed, and always failed.
    steady_passes: int
    steady_failures: int
    has_revisions: bool

    @property
    def flip_rate(self) -> float:
        return self.flips / max(1, self.runs - 1)

    @property
    def hints_at_flakes(self) -> bool:
        return bool(self.contradictions or self.blips or self.double_blips)


def gather(history: TaskHistory) -> Evidence:
    """Confirmed bugs are left out: they are explained.

    >>> evidence = gather(TaskHistory.of("PPFPPFFFFPP", None, 128))
    >>> evidence.flips, evidence.blips, evidence.breakages
    (4, 1, 1)
    """
    steps: list[str] = []
    step_of_revision: dict[int, int] = {}
    letters = []
    for outcome, run in zip(history.outcomes, history.runs, strict=True):
        if outcome == BUG:
            continue
        letter, revision = "p" if outcome == PASSED else "f", run >> 32
        letters.append(letter)
        step = step_of_revision.get(revision)
        if step is not None:
            steps[step] = _RERUN.get(steps[step] + letter, "m")
            continue
        if revision:
            step_of_revision[revision] = len(steps)
        steps.append(letter)
    runs, path = "".join(letters), "".join(steps)
    return Evidence(
        runs=len(runs),
        failures=runs.count("f"),
        flips=runs.count("pf") + runs.count("fp"),
        contradictions=path.count("m"),
        blips=len(_BLIP.findall(path)),
        double_blips=len(_DOUBLE_BLIP.findall(path)),
        breakages=len(_BREAKAGE.findall(path)),
        steady_passes=path.count("P"),
        steady_failures=path.count("F"),
        has_revisions=bool(step_of_revision),
    )
