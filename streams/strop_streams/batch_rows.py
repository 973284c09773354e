"""The rows that one batch leaves as it is folded."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable

from strop_processors.accepted import Accepted, Outcomes
from strop_schemas.decision import Decision
from strop_schemas.event_table import EventTable
from strop_streams.clickhouse.projections import Projections
from strop_streams.log import Batch


class BatchRows:
    """`projections` gives where rows wait now, which may change in the middle of a batch."""

    def __init__(self, batch: Batch, projections: Callable[[], Projections]) -> None:
        self._batch, self._projections = batch, projections
        self._accepted: defaultdict[str, list[Accepted]] = defaultdict(list)

    def add(self, table: EventTable, outcomes: Outcomes) -> None:
        self._projections().add_events(self._batch, table, outcomes)
        for it in outcomes.accepted:
            self._accepted[it.agent].append(it)

    def logged_at_ms(self, decision: Decision) -> int:
        """When the decision's own event was logged, which does not depend on how batches are cut."""
        own, times = self._accepted[decision.agent], self._batch.logged_at_ms
        at = bisect_right(own, decision.place, key=lambda it: it.places.start) - 1
        if at < 0 or decision.place not in own[at].places:
            return times[-1]
        return times[int(own[at].indexes[decision.place - own[at].places.start])]
