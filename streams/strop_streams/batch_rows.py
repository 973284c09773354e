"""The rows that one batch leaves as it is folded."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from strop_processors.fold import Outcome
from strop_processors.learner import Findings
from strop_schemas.decision import Decision
from strop_schemas.events import AnyEvent
from strop_streams.clickhouse.projections import Projections
from strop_streams.clickhouse.run_rows import columns_of
from strop_streams.log import Batch
from strop_streams.shares import Indexes


class BatchRows:
    """`projections` gives where rows wait now, which may change in the middle of a batch."""

    def __init__(self, batch: Batch, projections: Callable[[], Projections]) -> None:
        self._batch, self._projections = batch, projections
        self.columns = columns_of(batch.events)
        self._has_one_time = not batch.logged_at_ms or batch.logged_at_ms[0] == batch.logged_at_ms[-1]
        self._folded: defaultdict[str, list[tuple[Indexes, Sequence[Outcome]]]] = defaultdict(list)
        self._indexes: dict[str, dict[int, int]] = {}

    def add_events(self, indexes: Indexes, events: Sequence[AnyEvent], outcomes: Sequence[Outcome]) -> None:
        """Some of one agent's, at these indexes of the batch."""
        self._projections().add_events(self._batch, self.columns, indexes, events, outcomes)
        if events and not self._has_one_time:
            self._folded[events[0].agent].append((indexes, outcomes))

    def logged_at_ms(self, decision: Decision) -> int:
        """When the decision's own event was logged, which does not depend on how batches are cut."""
        if self._has_one_time:
            return self._batch.logged_at_ms[-1]
        if (agent := decision.agent) not in self._indexes:
            pairs = (pair for piece in self._folded.pop(agent, ()) for pair in zip(*piece, strict=True))
            self._indexes[agent] = {outcome.place: index for index, outcome in pairs if isinstance(outcome, Findings)}
        return self._batch.logged_at_ms[self._indexes[agent].get(decision.place, -1)]
