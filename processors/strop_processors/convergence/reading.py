"""What a comparison says about a change, and what to do next."""

from collections.abc import Collection, Mapping
from itertools import compress
from typing import NamedTuple

from strop_processors.convergence.comparison import SIGNIFICANCE, Comparison, Table, gain_of
from strop_schemas.policy import Policy
from strop_schemas.rows.convergence import Reading

# A stall has to show that success moved by less than this.
STALL_MARGIN = 0.1


class Judgement(NamedTuple):
    reading: Reading
    advice: str
    # The tasks that would settle an unknown reading.
    rerun: list[str]
    stalls: int


def judge(
    comparison: Comparison,
    tables: Mapping[str, Table],
    tasks_before: Collection[str],
    sides: tuple[str, str],
    policy: Policy,
    stalls: int = 0,
) -> Judgement:
    """`stalls` are those in a row before this change."""
    (before, after), gained, lost = sides, comparison.gained, comparison.lost
    is_clear = comparison.p_value <= SIGNIFICANCE
    if is_clear and gained < lost:
        return Judgement("regressing", f"Revert or rework {after}: {_change(comparison, sides)}, beyond chance.", [], 0)
    # A gain on a few tasks says little: they may be the ones that the change was aimed at.
    if not is_covered(comparison, tasks_before):
        missing = [task for task in tasks_before if task not in tables]
        advice = f"Not known yet: {after} has not run {len(missing):,} of the {len(tasks_before):,} tasks of {before}."
        return Judgement("unknown", f"{advice} Run them.", missing, stalls)
    change = _change(comparison, sides)
    if is_clear:
        return Judgement("improving", f"Keep going: {change}, beyond chance.", [], 0)
    is_lopsided = gained != lost and max(gained, lost) >= policy.convergence_ratio * min(gained, lost)
    if comparison.largest_change < STALL_MARGIN and not is_lopsided:
        small = f"{change}, and any real change is under {comparison.largest_change * 100:.1f} points"
        if stalls + 1 >= policy.convergence_stalls:
            return Judgement("converged", f"Stop iterating in this way: {small}.", [], stalls + 1)
        return Judgement("stalling", f"Try a different kind of change: {small}.", [], stalls + 1)
    moved = sorted(compress(tables, map(gain_of, tables.values())))
    which = "the tasks that moved" if moved else "its tasks"
    advice = f"Not known yet: {change}, which chance explains. Run {which} again on {before}, then on {after}."
    return Judgement("unknown", advice, moved or list(tables), stalls)


def _change(comparison: Comparison, sides: tuple[str, str]) -> str:
    before, after = comparison.success_before or 0, comparison.success_after or 0
    return f"success went from {before:.1%} on {sides[0]} to {after:.1%}"


def is_covered(comparison: Comparison, tasks_before: Collection[str]) -> bool:
    return comparison.tasks > 0 and 2 * comparison.tasks >= len(tasks_before)
