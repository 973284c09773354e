"""What a history shows, counted. The rules and the model both judge from these counts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from strop_processors.flaky.history import BRANCH, BUG, PASSED, REVISION, TaskHistory

# A step is one revision, or else one build: p or f if it ran once, P or F if reruns agreed, m if they did not.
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


def gather(history: TaskHistory, positions: Sequence[int] | None = None) -> Evidence:
    """From the history's comparable runs. Confirmed bugs are left out: they are explained.

    >>> evidence = gather(TaskHistory.of("PPFPPFFFFPP", None, 128))
    >>> evidence.flips, evidence.blips, evidence.breakages
    (4, 1, 1)
    """
    revisions, builds, branches = history.column(REVISION), history.builds(), history.column(BRANCH)
    steps: dict[int, str] = {}
    # Each branch has a path of its own, so that one which always fails adds no blip to the others.
    paths: dict[int, list[int]] = {}
    letters = []
    for at in history.comparable_runs() if positions is None else positions:
        if (outcome := history.outcomes[at]) == BUG:
            continue
        letter, step = "p" if outcome == PASSED else "f", revisions[at] or builds[at]
        letters.append(letter)
        if step in steps:
            steps[step] = _RERUN.get(steps[step] + letter, "m")
        else:
            steps[step] = letter
            paths.setdefault(branches[at], []).append(step)
    runs, path = "".join(letters), " ".join("".join(map(steps.__getitem__, it)) for it in paths.values())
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
        has_revisions=any(revisions),
    )
