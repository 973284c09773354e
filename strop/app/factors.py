"""Main effects and interaction on success, where runs cross two factors such as model and format."""

from collections import defaultdict
from itertools import product

from pydantic import Field

from strop.app.core import Request, Result, Session, question, the_agent
from strop.formats import one_line, quoted
from strop_schemas.errors import StropError
from strop_schemas.fields import Name

MOST_LEVELS = 16
_CROSSED = "{agent:String} IN ('', agent) AND first != '' AND second != ''"
_FACTOR_COLUMNS = ("agent", "strategy", "revision")


class FactorCell(Result):
    levels: list[str]
    success: float


class FactorEffect(Result):
    """A difference in success rate. All the intervals hold together with 95% confidence."""

    term: str = Field(description="A factor's name, or `interaction`.")
    contrast: str
    effect: float
    low: float
    high: float
    clear: bool


class CrossedFactors(Result):
    agent: str | None
    factors: list[str]
    paired_tasks: int = Field(description="Tasks that ran in every cell; 0 if too few did, and runs are pooled.")
    cells: list[FactorCell]
    effects: list[FactorEffect]


class CrossFactors(Request):
    first: Name = Field(description="A context key, or `agent`, `strategy` or `revision`.")
    second: Name
    agent: Name | None = None


@question(reads_runs=True)
def cross_factors(session: Session, request: CrossFactors) -> CrossedFactors:
    """How much each of two factors changes success, and whether they interact."""
    from strop_processors.convergence.factors import Cell, cross

    first, second = request.first, request.second
    if first == second:
        raise StropError("the two factors must differ")
    agent = request.agent if "agent" in (first, second) else the_agent(session, request.agent)
    factors = {"agent": agent or "", "first": first, "second": second}
    columns = ", ".join(
        f"ifNull({factor}, '') AS {side}" if factor in _FACTOR_COLUMNS else f"context[{{{side}:String}}] AS {side}"
        for side, factor in (("first", first), ("second", second))
    )
    cells = session.query(f"SELECT DISTINCT {columns} FROM runs WHERE {_CROSSED} LIMIT {MOST_LEVELS**2 + 1}", **factors)
    levels = [sorted({cell[side] for cell in cells}) for side in ("first", "second")]
    for factor, values in zip((first, second), levels, strict=True):
        if not 2 <= len(values) <= MOST_LEVELS:
            count = f"more than {MOST_LEVELS}" if len(values) > MOST_LEVELS else len(values)
            raise StropError(
                f"a factor needs 2 to {MOST_LEVELS} values: in the runs that have both, {quoted(factor)} has {count}"
            )
    results: dict[Cell, dict[str, tuple[int, int]]] = defaultdict(dict)
    counts = "ifNull(task, '') AS name, count() AS count, countIf(NOT success) AS failures"
    for row in session.query(f"SELECT {columns}, {counts} FROM runs WHERE {_CROSSED} GROUP BY ALL", **factors):
        results[row["first"], row["second"]][row["name"]] = row["count"], row["failures"]
    for one, other in product(*levels):
        if (one, other) not in results:
            raise StropError(one_line(f"the factors do not cross: no run has {first} {one} and {second} {other}", 300))
    crossing = cross((first, second), results)
    return CrossedFactors(
        agent=agent,
        factors=[first, second],
        paired_tasks=crossing.paired_tasks,
        cells=[FactorCell(levels=list(cell), success=rate) for cell, rate in sorted(crossing.success.items())],
        effects=[FactorEffect(**effect._asdict()) for effect in crossing.effects],
    )
