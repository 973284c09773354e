"""Prints a ranking of strategies."""

from typing import TYPE_CHECKING

from strop.cli.tables import aligned
from strop.formats import dollars, duration, one_line, percent

if TYPE_CHECKING:
    from strop.app.recommendations import Ranked


def ranking_lines(rows: list["Ranked"], width: int) -> list[str]:
    """A line of column names, and one for each strategy. A star marks those on the frontier."""
    is_timed, is_costed = (any(getattr(row, it) is not None for row in rows) for it in ("duration_ms", "cost_usd"))
    cells = [
        (
            *(str(row.rank or "-"), row.strategy, f"{row.runs:,}", percent(row.success_rate)),
            percent(row.adjusted_success),
            f"{row.adjusted_low:.0%} to {row.adjusted_high:.0%}" if row.rank else "-",
            *(duration(row.duration_ms) * is_timed, dollars(row.cost_usd) * is_costed, "*" * bool(row.on_frontier)),
        )
        for row in rows
    ]
    names = ("#", "strategy", "runs", "success", "adjusted", "95% range", "duration" * is_timed, "cost" * is_costed, "")
    return aligned([names, *cells], "><>>>>>>>", width)


def ranking_basis(rows: list["Ranked"]) -> str:
    if not rows[0].rank:
        return "too few runs on shared tasks to compare"
    return "adjusted for task difficulty" if rows[0].by_task else "not adjusted, as tasks seldom repeat"


def frontier(rows: list["Ranked"]) -> list[str]:
    """A line that says what the stars mean, if there are any."""
    names = [one_line(row.strategy, 40) for row in rows if row.on_frontier]
    return [f"* The frontier of cost and success: {', '.join(names)}"] if names else []
