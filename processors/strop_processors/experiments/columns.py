"""What experiments and guards read from a batch of runs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from strop_processors.outcomes.task_means import Floats
from strop_processors.runs import Runs
from strop_schemas.columns import Mask
from strop_schemas.guardrails import AMOUNTS, CONTEXT, PATTERN
from strop_schemas.routing import as_number
from strop_schemas.run import CI_SOURCE, DEFAULT_SLOT, Assignment
from strop_schemas.strategies import Context

Rows = NDArray[np.intp]
# Each pattern that was merged, with the one that took its runs.
Merges = Mapping[str, str]


class Drawn(NamedTuple):
    """Some of a batch's runs, each with what it used in one slot."""

    runs: Runs
    rows: Rows
    # By row, where that is not the run's main slot.
    others: dict[int, Assignment]

    def values(self, field: str) -> list[Any]:
        """Of a field that a run and an `Assignment` both have."""
        values = self.runs[self.rows].values(field)
        for row, assignment in self.others.items():
            values[self.rows.searchsorted(row)] = getattr(assignment, field)
        return values

    def where(self, is_kept: Sequence[bool]) -> "Drawn":
        rows = self.rows[np.array(is_kept, bool)]
        return Drawn(self.runs, rows, {row: self.others[row] for row in self.others.keys() & rows.tolist()})

    def contexts(self) -> list[Context]:
        return self.runs[self.rows].values("context")


def drawn_in(runs: Runs, experiments: Collection[str]) -> Drawn:
    """The runs that name one of the experiments. Naming one twice counts once."""
    is_named = np.zeros(len(runs), bool)
    for name in experiments:
        is_named |= runs.equals("experiment", name)
    return _with_other_slots(runs, is_named, runs.has("other_slots"), lambda it: it.experiment in experiments)


def used_in(runs: Runs, slot: str) -> Drawn:
    """The runs outside CI that used the slot."""
    is_live, is_main = ~runs.equals("source", CI_SOURCE), runs.equals("slot", slot)
    if slot == DEFAULT_SLOT:
        is_main |= ~runs.has("slot")
    return _with_other_slots(runs, is_main & is_live, runs.has("other_slots") & is_live, lambda it: it.slot == slot)


def _with_other_slots(runs: Runs, is_main: Mask, has_others: Mask, is_wanted: Callable[[Assignment], bool]) -> Drawn:
    others = {}
    for row in (has_others & ~is_main).nonzero()[0].tolist():
        if found := next(filter(is_wanted, runs.run(row).other_slots or ()), None):
            others[row], is_main[row] = found, True
    return Drawn(runs, is_main.nonzero()[0], others)


def scores_named(runs: Runs, name: str | None, since: int) -> list[tuple[int, int, float]]:
    """The scores that came for runs after a place: each one's own place, its run's, and its value."""
    if not (late := runs.scores):
        return []
    own = late.named(name) & (late.run_places > since)
    return list(zip(late.places[own].tolist(), late.run_places[own].tolist(), late.values[own].tolist(), strict=True))


def scores_of(runs: Runs, rows: Rows, name: str | None) -> list[float | None]:
    """The score of that name which came with each run."""
    if name is None:
        return runs[rows].values("score")
    return [scores and scores.get(name) for scores in runs[rows].values("scores")]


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
