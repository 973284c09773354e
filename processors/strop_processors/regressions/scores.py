"""Picks out the scores of a batch, whether they came with their runs or after them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strop_processors.late_scores import Places
from strop_processors.runs import Runs
from strop_schemas.canonical import key_of
from strop_schemas.columns import Mask


class Arrivals(NamedTuple):
    """For each score: the place at which it arrived, its run's place and task, and its value."""

    places: Places
    run_places: Places
    tasks: NDArray[np.uint64]
    values: NDArray[np.float64]


def first_scores(runs: Runs) -> dict[str | None, Arrivals]:
    """By name, in order of arrival. A run that is graded again says nothing of how the agent does now."""
    parts: defaultdict[str | None, list[Arrivals]] = defaultdict(list)
    places, is_scored = np.array(runs.places, np.int64), runs.has("score") | runs.has("scores")
    for name, found in (*_with_runs(runs, places), *_after_runs(runs, places, is_scored)):
        if len(found.places):
            parts[name].append(found)
    merged = {}
    for name, own in parts.items():
        columns = list(map(np.concatenate, zip(*own, strict=True)))
        order = columns[0].argsort(kind="stable")
        merged[name] = Arrivals(*(column[order] for column in columns))
    return dict(sorted(merged.items(), key=lambda it: (it[1].places[0], it[0] or "")))


def _with_runs(runs: Runs, places: Places) -> Iterator[tuple[str | None, Arrivals]]:
    tasks, rows = runs.keys("task"), runs.has("score").nonzero()[0]
    yield None, Arrivals(places[rows], places[rows], tasks[rows], runs.numbers("score")[rows])
    named: defaultdict[str, dict[int, float]] = defaultdict(dict)
    rows = runs.has("scores").nonzero()[0]
    for row, scores in zip(rows.tolist(), runs[rows].values("scores"), strict=True):
        for name, score in scores.items():
            named[name][row] = score
    for name, by_row in named.items():
        rows = np.fromiter(by_row, np.intp)
        yield name, Arrivals(places[rows], places[rows], tasks[rows], np.fromiter(by_row.values(), float))


def _after_runs(runs: Runs, places: Places, is_scored: Mask) -> Iterator[tuple[str | None, Arrivals]]:
    if not (late := runs.scores):
        return
    tasks, is_first = np.zeros(len(late), np.uint64), np.ones(len(late), bool)
    is_unread, names = late.rows >= 0, late.events.others().values("name")
    if len(runs):
        # Most are the only score of a run close before, whose task is in this batch's column.
        rows = places[:-1].searchsorted(late.run_places)
        is_plain = is_unread & (places[rows] == late.run_places) & ~is_scored[rows] & ~late.earlier.astype(bool)
        tasks[is_plain], is_unread = runs.keys("task")[rows[is_plain]], is_unread & ~is_plain
    for at in is_unread.nonzero()[0].tolist():
        if run := late.before(at):
            tasks[at] = key_of(run.task)
            is_first[at] = run.score is None if names[at] is None else names[at] not in (run.scores or ())
    for name in dict.fromkeys(names):
        own = late.named(name) & is_first
        yield name, Arrivals(late.places[own], late.run_places[own], tasks[own], late.values[own])
