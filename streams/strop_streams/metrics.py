"""What is counted for Prometheus: once a batch, never once an event."""

import collections
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import REGISTRY, Counter, Histogram, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from strop_schemas.decision import Decision

disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30)

_FOLDED = Counter("strop_events_folded_total", "Events that this process has folded.", ["outcome"])
_COMMITS = Histogram("strop_commit_seconds", "Time taken by each step of a commit.", ["step"], buckets=SECONDS)

_ACCEPTED, _DUPLICATE, _REJECTED = map(_FOLDED.labels, ("accepted", "duplicate", "rejected"))
DECISIONS_COMMIT, ROWS_COMMIT, SNAPSHOT_COMMIT = map(_COMMITS.labels, ("decisions", "rows", "snapshot"))
# A series that starts at 1 shows no increase, and alerts are set on these.
_ALERTED_KINDS = ("regression_detected", "strategy_proposed", "strategy_applied", "strategy_rolled_back")


def count_events(folded: int, accepted: int, rejected: int) -> None:
    _ACCEPTED.inc(accepted)
    _REJECTED.inc(rejected)
    _DUPLICATE.inc(folded - accepted - rejected)


class DecisionCounts:
    """Of the whole decisions log, so they do not depend on which process decided, or on restarts."""

    def __init__(self) -> None:
        self.by_agent_and_kind: collections.Counter[tuple[str, str]] = collections.Counter()
        self._last_seq: dict[str, int] = {}

    def add(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            if decision.seq > self._last_seq.get(decision.agent, 0):
                self._last_seq[decision.agent] = decision.seq
                self.by_agent_and_kind[decision.agent, decision.kind] += 1


class DecisionMetric(Collector):
    """Absent until the log has been counted to its end, since catching up would look like new decisions."""

    def __init__(self, counts: DecisionCounts | None = None, covers: Callable[[str], bool] = lambda _: True) -> None:
        self.counts, self._covers = counts, covers

    def collect(self) -> Iterator[Metric]:
        if not self.counts:
            return
        totals = collections.Counter(dict.fromkeys(_ALERTED_KINDS, 0))
        for (agent, kind), count in list(self.counts.by_agent_and_kind.items()):
            if self._covers(agent):
                totals[kind] += count
        family = CounterMetricFamily(
            "strop_decisions", "Decisions in the log, whichever process made them.", labels=["kind"]
        )
        for kind, count in totals.items():
            family.add_metric([kind], count)
        yield family


DECISIONS = DecisionMetric()
REGISTRY.register(DECISIONS)
