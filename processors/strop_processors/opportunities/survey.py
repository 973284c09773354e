"""What one slot's ordinary traffic shows at one moment: its rankings, and who clearly beats whom."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from strop_processors.opportunities.ranking import Gain, Ranking
from strop_processors.opportunities.table import Column, runs_of
from strop_processors.opportunities.traffic import Traffic
from strop_schemas.policy import Policy
from strop_schemas.rows.opportunities import Ranked

# A strategy is in use if it had one of the slot's latest runs.
IN_USE_RUNS = 1_000
_LISTED_CONTEXTS = 64
# With fewer runs a context value's ranking would say nothing, and each costs a fit.
_FEWEST_CONTEXT_RUNS = 40

# A key and a value. Both are empty for all contexts together.
Context = tuple[str, str]
OVERALL: Context = ("", "")


class Lead(NamedTuple):
    strategy: str
    baseline: str
    gain: float
    confidence: float


class Survey:
    def __init__(self, traffic: Traffic, policy: Policy, current: str | None) -> None:
        self.traffic, self.policy, self.current = traffic, policy, current
        self.tables: dict[Context, Mapping[str, Column]] = {OVERALL: traffic.arms}
        self.rankings = {OVERALL: Ranking(traffic.arms)}
        sizes = [(-runs_of(table), name, value, table) for name, value, table in traffic.tables() if len(table) > 1]
        for _, name, value, table in sorted(it for it in sizes if -it[0] >= _FEWEST_CONTEXT_RUNS)[:_LISTED_CONTEXTS]:
            # A value that every run has would only repeat the overall ranking.
            is_everywhere = all(table.get(it) and table[it].runs >= arm.runs for it, arm in traffic.arms.items())
            if not is_everywhere and (ranking := Ranking(table)).names:
                self.tables[name, value], self.rankings[name, value] = table, ranking

    def in_use(self) -> list[str]:
        """The most used first."""
        arms, since = self.traffic.arms, self.traffic.runs - IN_USE_RUNS
        return sorted((name for name in arms if arms[name].last_run > since), key=lambda name: (-arms[name].runs, name))

    def is_eligible(self, strategy: str) -> bool:
        arm = self.traffic.arms.get(strategy)
        return arm is not None and (strategy == self.current or arm.runs >= arm.set_aside_until)

    def lead(self, context: Context, baselines: Iterable[str]) -> Lead | None:
        """The best strategy that clearly beats one of the baselines, with the first of those that it beats."""
        ranking = self.rankings[context]
        baselines = [name for name in baselines if name in ranking.names]
        # Every comparison that might have been picked shares the risk of a false one.
        claims = (len(ranking.names) - 1) * (1 if context == OVERALL else 2 * (len(self.rankings) - 1))
        for strategy in filter(self.is_eligible, ranking.names):
            for baseline in baselines:
                confidence = 1 - claims / ranking.gain(strategy, baseline).evidence if baseline != strategy else 0.0
                if confidence <= self.policy.min_confidence:
                    continue
                if (gain := ranking.shown_gain(strategy, baseline)) >= self.policy.opportunity_gain:
                    return Lead(strategy, baseline, gain, confidence)
        return None

    def gains(self, context: Context, strategy: str) -> dict[str, Gain]:
        """Over each other ranked strategy; none if it is not ranked itself."""
        ranking = self.rankings.get(context)
        if ranking is None or strategy not in ranking.names:
            return {}
        return {other: ranking.gain(strategy, other) for other in ranking.names if other != strategy}

    def rows(self) -> Iterator[Ranked]:
        """The rows of the `rankings` view."""
        for context, ranking in self.rankings.items():
            rows = [_row(context, name, column, ranking) for name, column in self.tables[context].items()]
            priced = [(row, row.adjusted_success or 0.0, row.cost_usd) for row in rows if row.rank]
            points = [(row, success, cost) for row, success, cost in priced if cost is not None]
            for row, success, cost in points if len(points) > 1 else ():
                row.on_frontier = not any(
                    its_success >= success and its_cost <= cost and (its_success, its_cost) != (success, cost)
                    for _, its_success, its_cost in points
                )
            yield from rows


def _row(context: Context, name: str, column: Column, ranking: Ranking) -> Ranked:
    duration = column.duration_ms / column.timed if column.timed else None
    cost = round(column.cost_usd / column.costed, 12) if column.costed else None
    row = Ranked(*context, name, column.runs, column.success_rate, duration, cost)
    if name in ranking.names:
        row.rank, row.by_task = ranking.names.index(name) + 1, ranking.by_task
        row.adjusted_success, row.adjusted_low, row.adjusted_high = ranking.interval(name)
    return row
