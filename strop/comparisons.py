"""Reads what comparisons need from the `runs` view. The statistics are in `strop_processors.convergence`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal

from strop.formats import one_line
from strop_processors.convergence.comparison import compare, has_switched
from strop_processors.convergence.factors import Cell, cross
from strop_processors.convergence.reading import direction
from strop_processors.convergence.revision import KIND_KEY, TARGET_KEY
from strop_processors.convergence.targets import CATEGORY, PATTERN, is_targeted, parse_targets
from strop_schemas.errors import StropError
from strop_schemas.policy import Policy
from strop_streams.store import Store

Dimension = Literal["revision", "strategy"]

MOST_LEVELS = 16
_RESIDUAL_PATTERNS = 10

# The queries name the dimension's column as SIDE.
_BOTH_SIDES = "agent = {agent:String} AND SIDE IN ({before:String}, {after:String})"
_TASKS = f"""
    SELECT
        task,
        [
            countIf(SIDE = {{before:String}}), countIf(SIDE = {{before:String}} AND NOT success),
            countIf(SIDE = {{after:String}}), countIf(SIDE = {{after:String}} AND NOT success)
        ] AS counts,
        groupUniqArrayIf(pattern_id, NOT success) AS pattern_ids
    FROM runs WHERE {_BOTH_SIDES} AND task IS NOT NULL GROUP BY task ORDER BY task
"""
_PATTERNS = """
    SELECT key AS pattern_id, JSONExtractString(body, 'template') AS template,
        JSONExtractString(body, 'category') AS category
    FROM reports WHERE kind = 'pattern' AND agent = {agent:String}
"""
_RESIDUAL = f"""
    SELECT pattern_id, template, category, failures, tasks, failures_before
    FROM (
        SELECT pattern_id, countIf(SIDE = {{after:String}}) AS failures,
            uniqExactIf(task, SIDE = {{after:String}}) AS tasks, countIf(SIDE = {{before:String}}) AS failures_before
        FROM runs WHERE {_BOTH_SIDES} AND NOT success GROUP BY pattern_id HAVING failures > 0
    ) AS failed LEFT ANY JOIN ({_PATTERNS}) AS known USING pattern_id
    ORDER BY failures DESC, pattern_id LIMIT {_RESIDUAL_PATTERNS}
"""
_CHANGE = f"""
    SELECT context['{KIND_KEY}'] AS kind, context['{TARGET_KEY}'] AS target
    FROM runs WHERE agent = {{agent:String}} AND SIDE = {{after:String}} ORDER BY place LIMIT 1
"""
_NAMES = """
    SELECT DISTINCT SIDE AS name FROM runs WHERE agent = {agent:String} AND startsWith(SIDE, {start:String})
    ORDER BY name != {start:String}, name LIMIT 2
"""
_CROSSED = "{agent:String} IN ('', agent) AND first != '' AND second != ''"
_FACTOR_COLUMNS = ("agent", "strategy", "revision")


def find_sides(store: Store, agent: str, names: Sequence[str], by: Dimension | None) -> tuple[Dimension, list[str]]:
    """Whether the names are revisions or strategies, and their full forms. The start of a revision will do."""
    dimensions: list[Dimension] = [by] if by else ["revision", "strategy"]
    found = {it: [_full_name(store, agent, it, name) for name in names] for it in dimensions}
    complete = [(it, [name for name in full if name]) for it, full in found.items() if all(full)]
    exact = [(it, full) for it, full in complete if full == list(names)]
    if len(exact) > 1:
        raise StropError("these are both revisions and strategies: choose with --by")
    if complete:
        return (exact or complete)[0]
    missing = [name for at, name in enumerate(names) if not any(full[at] for full in found.values())]
    if not missing:
        raise StropError("a revision cannot be compared with a strategy")
    raise StropError(f"{one_line(missing[0], 60)!r} names no one {' or '.join(dimensions)} of agent {agent}")


def compare_sides(
    store: Store, agent: str, by: Dimension, before: str, after: str, targets: Sequence[str] = ()
) -> dict[str, Any]:
    """Without `targets`, those in the context of the second side's first run are used."""

    def query(sql: str) -> list[dict[str, Any]]:
        return store.query(sql.replace("SIDE", by), agent=agent, before=before, after=after)

    tasks = {row["task"]: row for row in query(_TASKS)}
    tables = {task: tuple(row["counts"]) for task, row in tasks.items() if all(row["counts"][::2])}
    comparison = compare(tables)
    named = {*comparison.fixed, *comparison.regressed}
    (change,) = query(_CHANGE)
    targets = list(targets) or parse_targets(change["target"])
    categories = {row["pattern_id"]: row["category"] for row in query(_PATTERNS)} if targets else {}

    def is_interference(task: str) -> bool:
        ids = tasks[task]["pattern_ids"]
        failures = [PATTERN + it for it in ids] + [CATEGORY + categories[it] for it in ids if it in categories]
        return not is_targeted(task, failures, targets)

    (settings,) = query("SELECT policy FROM policies WHERE agent = {agent:String}")
    return (
        {"agent": agent, "by": by, "before": before, "after": after}
        | comparison._asdict()
        | {
            "fixes": len(comparison.fixed),
            "regressions": len(comparison.regressed),
            "unconfirmed": [task for task, table in tables.items() if task not in named and has_switched(table)],
            "unshared_tasks": len(tasks) - comparison.tasks,
            "reading": direction(comparison, Policy.model_validate_json(settings["policy"])),
            "change_kind": change["kind"] or None,
            "targets": targets,
            "interference": list(filter(is_interference, comparison.regressed)) if targets else None,
            "residual": query(_RESIDUAL),
        }
    )


def cross_factors(store: Store, agent: str | None, first: str, second: str) -> dict[str, Any]:
    """A factor is a context key, or else `agent`, `strategy` or `revision`. With no agent named, all count."""
    factors = {"agent": agent or "", "first": first, "second": second}
    columns = ", ".join(
        f"ifNull({factor}, '') AS {side}" if factor in _FACTOR_COLUMNS else f"context[{{{side}:String}}] AS {side}"
        for side, factor in (("first", first), ("second", second))
    )
    cells = store.query(f"SELECT DISTINCT {columns} FROM runs WHERE {_CROSSED} LIMIT {MOST_LEVELS**2 + 1}", **factors)
    levels = [sorted({cell[side] for cell in cells}) for side in ("first", "second")]
    for factor, values in zip((first, second), levels, strict=True):
        if not 2 <= len(values) <= MOST_LEVELS:
            count = f"more than {MOST_LEVELS}" if len(values) > MOST_LEVELS else len(values)
            raise StropError(
                f"a factor needs 2 to {MOST_LEVELS} values: in the runs that have both, "
                f"{one_line(factor, 60)!r} has {count}"
            )
    results: dict[Cell, dict[str, tuple[int, int]]] = defaultdict(dict)
    counts = "ifNull(task, '') AS name, count() AS count, countIf(NOT success) AS failures"
    for row in store.query(f"SELECT {columns}, {counts} FROM runs WHERE {_CROSSED} GROUP BY ALL", **factors):
        results[row["first"], row["second"]][row["name"]] = row["count"], row["failures"]
    for one, other in product(*levels):
        if (one, other) not in results:
            raise StropError(one_line(f"the factors do not cross: no run has {first} {one} and {second} {other}", 300))
    crossing = cross((first, second), results)
    return {
        "agent": agent,
        "factors": [first, second],
        "paired_tasks": crossing.paired_tasks,
        "cells": [{"levels": list(cell), "success": rate} for cell, rate in sorted(crossing.success.items())],
        "effects": [effect._asdict() for effect in crossing.effects],
    }


def _full_name(store: Store, agent: str, by: Dimension, start: str) -> str | None:
    names = [row["name"] for row in store.query(_NAMES.replace("SIDE", by), agent=agent, start=start)]
    if start in names:
        return start
    return names[0] if start and by == "revision" and len(names) == 1 else None
