"""Picks out the scores of a batch, whether they came with their runs or after them."""

from collections import defaultdict

from strop_processors.runs import Runs
from strop_schemas.canonical import key_of
from strop_schemas.run import Run
from strop_schemas.score import Score

# The place at which it arrived, its run's place and task, and its value.
Arrival = tuple[int, int, int, float]


def first_scores(runs: Runs) -> dict[str | None, list[Arrival]]:
    """By name, in order of arrival. A run that is graded again says nothing of how the agent does now."""
    found: defaultdict[str | None, list[Arrival]] = defaultdict(list)
    for row in (runs.has("score") | runs.has("scores")).nonzero()[0].tolist():
        run, place = runs.run(row), runs.places[row]
        for name, score in ((None, run.score), *(run.scores or {}).items()):
            if score is not None:
                found[name].append((place, place, key_of(run.task), score))
    for it in runs.scores:
        event, before = it.event, it.before
        if isinstance(event, Score) and not (before and _has_score(before, event.name)):
            task = key_of(before.task) if before else 0
            found[event.name].append((it.place, it.run_place or it.place, task, event.score))
    for arrivals in found.values():
        arrivals.sort()
    return dict(sorted(found.items(), key=lambda it: (it[1][0][0], it[0] or "")))


def _has_score(run: Run, name: str | None) -> bool:
    return run.score is not None if name is None else name in (run.scores or ())
