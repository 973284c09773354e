"""A change of level in words."""

import numpy as np

from strop_processors.regressions.measures import COST, DURATION, SUCCESS
from strop_schemas.rows.regressions import RegressionRow


def summary_of(measure: str, change: RegressionRow) -> str:
    verb = "rose" if change.observed > change.expected else "fell"
    levels = f"from {shown(measure, change.expected)} to {shown(measure, change.observed)}"
    parts = [f"{name_of(measure)} {verb} {levels} in its last {change.runs:,} runs"]
    if change.since_run_id:
        time = f" ({change.since_time:%Y-%m-%d %H:%M} UTC)" if change.since_time else ""
        parts.append(f"since run {change.since_run_id}{time}")
    if rose := [it.describe() for it in change.factors if not it.is_concentrated]:
        parts.append(f"with {' and '.join(rose[:3])}")
    if where := [it.describe() for it in change.factors if it.is_concentrated]:
        parts.append(f"mostly in {where[0]}")
    if change.new_task_share > 0.5:
        parts.append("on new tasks, which may differ in themselves")
    return ", ".join(parts)


def name_of(measure: str) -> str:
    names = {SUCCESS: "Success", COST: "Typical cost", DURATION: "Typical duration"}
    return names.get(measure) or f"The {measure.replace(':', ' ', 1)}"


def shown(measure: str, value: float) -> str:
    """
    >>> shown("success", 0.55), shown("duration_ms", 2_412), shown("cost_usd", 0.00002)
    ('55%', '2.41 s', '$0.00002')
    """
    if measure == COST:
        return f"${_three_digits(value)}"
    if measure == DURATION:
        return f"{_three_digits(value)} ms" if value < 1_000 else f"{_three_digits(value / 1_000)} s"
    return f"{value:.0%}" if measure == SUCCESS else f"{value:.2f}"


def _three_digits(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")
