"""What came with a change of level: a revision, a strategy, a context value or a failure pattern."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strop_processors.learner import Findings
from strop_processors.regressions.measures import Floats
from strop_schemas.rows.regressions import Factor
from strop_schemas.run import BUILD_KEY, DEFAULT_SLOT, Run

MOST_FACTORS = 6
# In standard errors. It is high because every value of every key is tried.
_CLEAR = 3.5
_FEWEST_RUNS = 5
# A share must rise by this much. A pattern's is a share of all runs, which failures seldom reach.
_LEAST_RISE, _LEAST_PATTERN_RISE = 0.2, 0.01


def factors_of(history: Sequence[tuple[Run, Findings]], since_place: int, losses: Floats) -> list[Factor]:
    """The clearest of each key, and patterns last. `losses` are what rose: one for each run, or NaN."""
    is_since = np.array([findings.place >= since_place for _, findings in history], bool)
    if min(is_since.sum(), (~is_since).sum()) < _FEWEST_RUNS:
        return []
    rows_of = defaultdict(list)
    for row, (run, findings) in enumerate(history):
        for trait in _traits(run, findings):
            rows_of[trait].append(row)
    found, runs = [], int(is_since.sum())
    for (kind, key, value), rows in rows_of.items():
        if len(rows) < _FEWEST_RUNS:
            continue
        has = np.zeros(len(history), bool)
        has[rows] = True
        before, since, share = float(has[~is_since].mean()), float(has[is_since].mean()), float(has.mean())
        error = sqrt(share * (1 - share) * (1 / runs + 1 / (len(history) - runs)))
        if since - before >= max(_CLEAR * error, _LEAST_PATTERN_RISE if kind == "pattern" else _LEAST_RISE):
            found.append(((since - before) / error, Factor(kind, key, value, before, since, runs)))
        elif kind != "pattern" and (score := _concentration(losses, has, is_since)) >= _CLEAR:
            found.append((score, Factor(kind, key, value, before, since, runs, is_concentrated=True)))
    # A revision or a strategy is something that can be taken back, so it comes before any context.
    found.sort(key=lambda it: (it[1].kind not in ("revision", "strategy"), -round(it[0], 6), it[1].describe()))
    clearest: dict[tuple[str, str], Factor] = {}
    for _, factor in found:
        clearest.setdefault((factor.kind, factor.value if factor.kind == "pattern" else factor.key), factor)
    others = [it for it in clearest.values() if it.kind != "pattern"][: MOST_FACTORS // 2]
    return [*others, *(it for it in clearest.values() if it.kind == "pattern")][:MOST_FACTORS]


def _traits(run: Run, findings: Findings) -> Iterator[tuple[Any, str, str]]:
    for kind, value in (("revision", run.revision), ("source", run.source), ("pattern", findings.pattern_id)):
        if value:
            yield kind, "", value
    for used in (run, *(run.other_slots or ())):
        if used.strategy:
            yield "strategy", used.slot or DEFAULT_SLOT, used.strategy
    yield from (
        ("context", key, value) for key, value in (run.context or {}).items() if key not in (BUILD_KEY, "report")
    )


def _concentration(losses: Floats, has: NDArray[np.bool_], is_since: NDArray[np.bool_]) -> float:
    """By how many standard errors the loss rose more in the runs that have a trait than in the others."""
    known = ~np.isnan(losses)
    cells = [losses[known & group & period] for group in (has, ~has) for period in (is_since, ~is_since)]
    if min(map(len, cells)) < _FEWEST_RUNS:
        return 0.0
    own, others = cells[0].mean() - cells[1].mean(), cells[2].mean() - cells[3].mean()
    since, before = (losses[known & period].var() for period in (is_since, ~is_since))
    variance = sum(spread / len(cell) for spread, cell in zip((since, before) * 2, cells, strict=True))
    return float((own - others) / sqrt(variance + 1e-12)) if others < own / 2 else 0.0
