"""What the fold counts for Prometheus: once a batch, never once an event."""

import collections
from collections.abc import Iterable
from types import NoneType

from prometheus_client import Counter, Histogram, disable_created_metrics

from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent

disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30)

_FOLDED = Counter("strop_events_folded_total", "Events that this process has folded.", ["outcome"])
_DECISIONS = Counter("strop_decisions_total", "Decisions that this process has made.", ["kind"])
_COMMITS = Histogram("strop_commit_seconds", "Time taken by each step of a commit.", ["step"], buckets=SECONDS)

_ACCEPTED, _DUPLICATE, _REJECTED = map(_FOLDED.labels, ("accepted", "duplicate", "rejected"))
DECISIONS_COMMIT, ROWS_COMMIT, SNAPSHOT_COMMIT = map(_COMMITS.labels, ("decisions", "rows", "snapshot"))
# A series that starts at 1 shows no increase, and alerts are set on these.
for _kind in ("strategy_proposed", "strategy_applied", "strategy_rolled_back"):
    _DECISIONS.labels(_kind)


def count_events(outcomes: Iterable[object]) -> None:
    for outcome, count in collections.Counter(map(type, outcomes)).items():
        (_DUPLICATE if outcome is NoneType else _REJECTED if issubclass(outcome, BadEvent) else _ACCEPTED).inc(count)


def count_decisions(decisions: Iterable[Decision]) -> None:
    for kind, count in collections.Counter(decision.kind for decision in decisions).items():
        _DECISIONS.labels(kind).inc(count)
