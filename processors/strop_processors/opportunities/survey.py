"""What one slot's ordinary traffic shows at one moment: its rankings, and who clearly beats whom."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from strop_processors.opportunities.ranking import Gain, Ranking
from strop_processors.opportunities.table import Column, StrategyColumn
from strop_processors.opportunities.traffic import Traffic
from strop_schemas.policy import Policy

# A strategy is in use if it had one of the slot's latest runs.
IN_USE_RUNS = 1_000
_LISTED_CONTEXTS = 64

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
        tables = [(name, value, table) for name, value, table in traffic.tables() if len(table) > 1]
        tables.sort(key=lambda it: (-sum(column.runs for column in it[2].values()), it[0], it[1]))
        for name, value, table in tables[:_LISTED_CONTEXTS]:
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
        return arm is not None and (strategy == self.current or arm.runs >= arm.benched_until)

    def lead(self, context: Context, baselines: Iterable[str]) -> Lead | None:
        """The best strategy that clearly beats one of the baselines, with the first of those that it beats."""
        ranking = self.rankings[context]
        baselines = [name for name in baselines if name in ranking.names]
        # Every comparison that might have been picked shares the risk of a false one.
        claims = (len(ranking.names) - 1) * (1 if context == OVERALL else 2 * (len(self.rankings) - 1))
        for strategy in filter(self.is_eligible, ranking.names):
            for baseline in baselines:
                gain, _, evidence = ranking.gain(strategy, baseline)
                confidence = 1 - claims / evidence
                if gain >= self.policy.opportunity_gain and confidence > self.policy.min_confidence:
                    return Lead(strategy, baseline, gain, confidence)
        return None

    def gains(self, context: Context, strategy: str) -> dict[str, Gain]:
        """Over each other ranked strategy; none if it is not ranked itself."""
        ranking = self.rankings.get(context)
        if ranking is None or strategy not in ranking.names:
            return {}
        return {other: ranking.gain(strategy, other) for other in ranking.names if other != strategy}

    def rows(self) -> Iterator[dict[str, Any]]:
        """The rows of the `rankings` view."""
        for (key, value), ranking in self.rankings.items():
            for name, column in self.tables[key, value].items():
                row = {"context_key": key, "context_value": value, "strategy": name, "runs": column.runs}
                row["success_rate"] = column.success.get()
                if isinstance(column, StrategyColumn):
                    row["duration_ms"] = column.duration_ms.get() if column.duration_ms.n else None
                    row["cost_usd"] = column.cost_usd.get() if column.cost_usd.n else None
                if name in ranking.names:
                    row |= {"rank": ranking.names.index(name) + 1, "by_task": ranking.by_task}
                    row["adjusted_success"], row["adjusted_low"], row["adjusted_high"] = ranking.interval(name)
                yield row
