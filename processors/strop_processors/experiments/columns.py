"""What experiments and guards read from a batch of runs."""

from collections.abc import Collection, Iterator, Mapping
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from strop_processors.outcomes.task_means import Floats
from strop_processors.runs import Runs
from strop_schemas.guardrails import AMOUNTS, CONTEXT, PATTERN
from strop_schemas.routing import as_number
from strop_schemas.run import CI_SOURCE, DEFAULT_SLOT, Assignment, Run
from strop_schemas.score import Score

Rows = NDArray[np.intp]
# Each pattern that was merged, with the one that took its runs.
Merges = Mapping[str, str]


def drawn_in(runs: Runs, experiments: Collection[str]) -> tuple[list[int], list[Run | Assignment]]:
    """The rows that name one of the experiments, and their draws. Naming one twice counts once."""
    draws: list[Run | Assignment] = list(runs.rows)
    named = [name in experiments for name in runs.values("experiment")]
    if any(others := runs.values("other_slots")):
        for row, slots in enumerate(others):
            if slots and not named[row] and (draw := next((it for it in slots if it.experiment in experiments), None)):
                named[row], draws[row] = True, draw
    return list(compress(range(len(named)), named)), list(compress(draws, named))


def used_in(runs: Runs, slot: str) -> Iterator[tuple[int, Run, str | None]]:
    """The runs outside CI that used the slot, each with its row and its strategy there."""
    for row, run in enumerate(runs.rows):
        if run.source == CI_SOURCE:
            continue
        if (run.slot or DEFAULT_SLOT) == slot:
            yield row, run, run.strategy
        elif run.other_slots and (used := next((it for it in run.other_slots if it.slot == slot), None)):
            yield row, run, used.strategy


def scores_named(runs: Runs, name: str | None, since: int) -> list[tuple[int, int, float]]:
    """The scores that came for runs after a place: each one's own place, its run's, and its value."""
    return [
        (it.place, it.run_place, it.event.score)
        for it in runs.scores
        if isinstance(it.event, Score) and it.event.name == name and it.run_place and it.run_place > since
    ]


def amounts_of(runs: Runs, rows: Rows, measure: str, merges: Merges) -> Floats:
    """NaN where a run does not say."""
    if measure in AMOUNTS:
        return runs.numbers(measure)[rows]
    if measure.startswith(PATTERN):
        pattern = measure.removeprefix(PATTERN)
        return np.array(runs.pattern_ids[rows] == merges.get(pattern, pattern), float)
    key, contexts = measure.removeprefix(CONTEXT), runs.values("context")
    return np.array([_number((contexts[row] or {}).get(key)) for row in rows.tolist()], float)


def _number(value: str | None) -> float | None:
    if value is None:
        return None
    number = {"true": 1.0, "false": 0.0}.get(value.lower(), as_number(value))
    # Its square must stay finite.
    return number and max(-1e15, min(1e15, number))
